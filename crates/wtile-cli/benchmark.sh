#!/usr/bin/env bash
# Times the command from file to file, on simulated MeerKAT sets in a scratch folder.
# Run it from a folder that `check-cases.sh pack` has filled. LAYOUT is MeerKAT's layout file.
#
#   benchmark.sh wsclean LAYOUT          the CPU backend against WSClean (5 GB of disk)
#   benchmark.sh read LAYOUT [BACKEND]   the reader against a plain read, and imaging (23 GB)
#   benchmark.sh cube LAYOUT [BACKEND]   4 and 128 output channels, imaged and predicted (10 GB)
#   benchmark.sh linear LAYOUT           ten times the output channels and model planes (1 GB)
#   benchmark.sh memory LAYOUT           peak memory with ten times the rows (7 GB; needs GNU time)
#   benchmark.sh ranks LAYOUT            two single-threaded ranks against one (13 GB; needs MPI)
set -euo pipefail
export LC_ALL=C
here=$(cd "$(dirname "$0")" && pwd)
usage() {
  sed -n '2,10s/^# \?//p' "$0" >&2
  exit 2
}
[ $# -ge 2 ] || usage
layout=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# NAME STEPS STEP_SECONDS CHANNELS
simulate() {
  "$here/wtile" simulate "$1" --layout "$layout" --dec -30 --hour-angle 2 --steps "$2" \
    --step-seconds "$3" --channels "$4" --frequency 1284MHz --channel-width 835.9375kHz \
    --source 220asec,-110asec,1 --source -2200asec,1100asec,0.5 --noise 1
}

# LABEL COMMAND...: prints each run's seconds, with its processor seconds, and then the load.
timed() {
  local TIMEFORMAT="$1: %2R s (user %2U, system %2S)"
  for _ in $(seq "${runs:-3}"); do
    time "${@:2}" >/dev/null
  done
  echo "  load $(cut -d' ' -f1 /proc/loadavg)"
}

# FILE...: makes models of dirty images.
as_model() {
  for file; do sed "0,/'JY\/BEAM '/s||'JY/PIXEL'|" "$file" >"${file/-dirty/-model}"; done
}

case $1 in
wsclean)
  simulate a.ms 450 8 64
  image=(--size 4096 4096 --scale 2.2asec --weight briggs 0 --make-psf)
  wsclean=(wsclean -use-wgridder -wgridder-accuracy 1e-4)
  timed "wtile image" "$here/wtile" image "${image[@]}" --backend cpu --name ours a.ms
  # Without -reorder it images more slowly. For predicting, either can win.
  runs=1 timed "wsclean" "${wsclean[@]}" -reorder "${image[@]/--/-}" -name theirs a.ms
  as_model theirs-dirty.fits
  mv theirs-model.fits sky-model.fits
  timed "wtile predict" "$here/wtile" predict --backend cpu --name sky a.ms
  for order in -reorder -no-reorder; do
    runs=1 timed "wsclean -predict $order" "${wsclean[@]}" $order -predict -name sky a.ms
  done
  ;;
read)
  simulate a.ms 900 8 256
  image=("$here/wtile" image --size 8192 8192 --scale 1.1asec --backend "${3:-auto}" a.ms)
  for _ in 1 2 3; do "$here/read_columns" a.ms; done
  timed "wtile image --weight natural" "${image[@]}" --weight natural
  timed "wtile image --weight briggs 0 --make-psf" "${image[@]}" --weight briggs 0 --make-psf
  "${image[@]}" --weight briggs 0 --make-psf
  ;;
cube)
  "$here/wtile" simulate a.ms --layout "$layout" --ra 60deg --dec -30 --steps 450 --step-seconds 48 \
    --frequency 900MHz --channels 128 --channel-width 6MHz --noise 0.05 --source 220asec,-110asec,1
  for job in "4 4096" "128 1024"; do
    read -r channels size <<<"$job"
    image=("$here/wtile" image --size "$size" "$size" --scale 1.5asec --weight briggs -0.5 --make-psf
      --channels-out "$channels" --name "sky$channels" --backend "${3:-auto}" a.ms)
    timed "$channels channels of $size², with PSFs" "${image[@]}"
    "${image[@]}" | grep -v '^wrote'
    as_model "sky$channels"-[0-9]*-dirty.fits
    predict=("$here/wtile" predict --name "sky$channels" --backend "${3:-auto}" a.ms)
    timed "a model of $channels planes" "${predict[@]}"
    "${predict[@]}" | grep '^time'
  done
  ;;
linear)
  simulate a.ms 8 400 1000
  for channels in 10 100 1000; do
    timed "$channels output channels" "$here/wtile" image --size 256 256 --scale 2asec --backend cpu \
      --channels-out $channels --name "sky$channels" a.ms
    as_model "sky$channels"-[0-9]*-dirty.fits
    timed "$channels model planes" "$here/wtile" predict --backend cpu --name "sky$channels" a.ms
  done
  ;;
memory)
  simulate 1x.ms 90 40 64
  simulate 10x.ms 900 4 64
  for set in 1x.ms 10x.ms; do
    peak=(/usr/bin/time -f "$set: %M KiB at most, in %e s")
    "${peak[@]}" "$here/wtile" image --size 2048 2048 --scale 2.2asec --weight briggs 0 --make-psf \
      --backend cpu --host-memory 400M --name sky "$set" >/dev/null
    as_model sky-dirty.fits
    "${peak[@]}" "$here/wtile" predict --backend cpu --host-memory 400M --name sky "$set" >/dev/null
  done
  ;;
ranks)
  # On this machine alone, with each rank and its reader held to one core.
  mpirun=(mpirun --allow-run-as-root --bind-to hwthread --use-hwthread-cpus --mca pml ob1
    --mca btl self,vader --mca plm isolated --mca oob_tcp_if_include lo)
  simulate a.ms 450 8 64
  simulate b.ms 450 4 64
  export RAYON_NUM_THREADS=1
  sync
  image=(image --size 2048 2048 --scale 2.2asec --weight briggs 0 --make-psf --backend cpu --name sky)
  for ranks in 1 2 1 2 1 2; do
    runs=1 timed "image, $ranks ranks" "${mpirun[@]}" -n $ranks "$here/wtile" "${image[@]}" a.ms b.ms
  done
  as_model sky-dirty.fits
  for ranks in 1 2 1 2 1 2; do
    runs=1 timed "predict, $ranks ranks" "${mpirun[@]}" -n $ranks "$here/wtile" predict --backend cpu --name sky a.ms b.ms
  done
  ;;
*) usage ;;
esac
