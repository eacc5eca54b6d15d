# shellcheck shell=bash disable=SC2154,SC2016
# A program fails, `eval "$(cuda-doctor fix)"` runs, and the same program works.

nvcc -o "$scratch/hello" "$programs/hello.cu"
is_cured() {
    [ "$("$@" bash -c '"$0"; eval "$(cuda-doctor fix -q)"; "$0"' "$scratch/hello")" = $'Hello Hello\nHello World' ]
}

expect two-faults "1 skipped driver-shadowed:launch visible-devices-invalid:launch" first "$old_driver" env CUDA_VISIBLE_DEVICES=
verify "fix cures two faults at once" is_cured first "$old_driver" env CUDA_VISIBLE_DEVICES=
verify "fix cures the stub" is_cured first "$stub"

# A cluster whose driver is reached only through a module, as on Bright and Cray systems.
driver=$(dirname "$(realpath "$("$doctor" --json | jq -r .facts.cuda.driver.mapped)")")
site=$scratch/site
mkdir -p "$site"/{driver/{bin,lib64},modules/cuda,hidden,home/lib}
cp -a "$driver"/lib{cuda.,nvidia-{ml,ptxjitcompiler}.}so* "$site/driver/lib64"
cp "$(command -v nvidia-smi)" "$site/driver/bin"
for library in "$site"/driver/lib64/*; do
    mknod "$site/hidden/$(basename "$library")" c 0 0 # An overlay's whiteout.
done
cat >"$site/modules/cuda/site" <<MODULE
#%Module
prepend-path PATH $toolkit/bin:$site/driver/bin
prepend-path LD_LIBRARY_PATH $toolkit/lib64:$site/driver/lib64
MODULE
printf '#%%Module\nprepend-path LD_LIBRARY_PATH %s\n' "$old_driver:$toolkit/lib64" >"$site/modules/cuda/stale"
cat >"$site/home/.bash_profile" <<PROFILE
. $parts/environment-modules/init/bash
module use $site/modules
module load cuda/site
export PATH=$scratch/bin:\$PATH:$toolkit/lib64
export LD_LIBRARY_PATH=\$HOME/lib
PROFILE
on_cluster() {
    with_mounts "mount -t overlay -o ro,lowerdir=$site/hidden:$driver overlay $driver" \
        env -i HOME="$site/home" SHELL=/bin/bash PATH=/usr/bin:/bin bash -l -c 'exec "$@"' bash "$@"
}

expect module-undone "1 skipped module-undone:launch library-directory-on-path:launch" on_cluster
verify "the overwriting line is named" says "$site/home/.bash_profile:5"
verify "the line that misuses PATH is named" says "$site/home/.bash_profile:4"
verify "the module is named" says "module cuda/site"
verify "fix restores the module's directories" is_cured on_cluster

on_cluster cuda-doctor modules --json >"$scratch/modules.json"
verify "each module gets its canary" jq -e '[.modules[] | [.name, .launch, .verdict]] ==
    [["cuda/site", "proven", "healthy"], ["cuda/stale", "skipped", "broken"]]' "$scratch/modules.json"
