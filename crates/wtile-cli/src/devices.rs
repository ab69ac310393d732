//! `wtile devices`.

#[cfg(feature = "cuda")]
pub fn run() -> String {
    let describe = |device: wtile::DeviceInfo| {
        let ((major, minor), memory) = (device.capability, crate::units::show_bytes(device.memory));
        format!(
            "GPU {}: {}, compute capability {major}.{minor}, {memory}\n",
            device.index, device.name
        )
    };
    match wtile::devices() {
        Ok(devices) => devices.into_iter().map(describe).collect(),
        Err(reason) => format!("no GPU: {reason}\n"),
    }
}

#[cfg(not(feature = "cuda"))]
pub fn run() -> String {
    "no GPU: this build lacks the Cargo feature `cuda`\n".into()
}
