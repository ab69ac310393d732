//! Allocations that fail although the memory looked free.

use wtile::{Error, MemoryKind};

use crate::spy::{Job, Log, Spy, cpu, difference};

fn results(log: Log) -> Log {
    log.into_iter()
        .filter(|(step, _)| step.ends_with("image") || step.ends_with("degridder"))
        .collect()
}

#[test]
fn a_refused_allocation_shrinks_the_buffers_or_refuses_the_job_at_the_start() {
    let job = Job::new(600, 20.0);
    let expected = results(job.run(cpu()).unwrap());
    let (mut finished, mut refused) = (0, 0);
    for megabytes in [1, 8, 32, 48, 96] {
        let spy = Spy {
            real_memory: Some(megabytes << 20),
            ..cpu()
        };
        let log = spy.log.clone();
        match job.run(spy) {
            Ok(log) => {
                finished += 1;
                assert!(
                    results(log)
                        .iter()
                        .zip(&expected)
                        .all(|(a, b)| difference(&a.1, &b.1) < 2e-5)
                );
            }
            Err(Error::OutOfMemory {
                kind: MemoryKind::Device,
                needed,
                available,
            }) => {
                refused += 1;
                assert!(needed > available && log.lock().unwrap().is_empty());
            }
            Err(error) => panic!("{error}"),
        }
    }
    assert!(
        finished >= 2 && refused >= 2,
        "{finished} finished, {refused} refused"
    );
}
