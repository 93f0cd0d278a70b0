#!/bin/sh
# Installs a site, a sink or a node as a systemd service, on Raspberry Pi OS, JetPack 6 and up, Debian or Ubuntu.
#
#     sudo deploy/install.sh site|sink|node
#     deploy/install.sh site|sink|node FOLDER     # only the program, into FOLDER
#
# Running it again upgrades the program, and leaves settings and keys alone.
set -eu

service=${1:-}
# A site is a sink with cameras of its own: the same program and user, and another unit.
if [ "$service" = site ]; then role=sink; else role=$service; fi
prefix=${2:-/opt/upsight-$role}
here=$(cd "$(dirname "$0")" && pwd)
python=/usr/bin/python3

fail() {
    echo "install.sh: $1" >&2
    exit 1
}

# need MODULE PACKAGE: JetPack brings an OpenCV of its own, which Ubuntu's must not replace.
need() {
    "$python" -c "import $1" 2>/dev/null || missing="$missing $2"
}

need_packages() {
    for package; do
        dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null | grep --quiet '^installed' ||
            missing="$missing $package"
    done
}

install_system_packages() {
    missing=
    need ensurepip python3-venv
    if [ "$role" = node ]; then
        need numpy python3-numpy
        need cv2 python3-opencv
        need zmq python3-zmq
        need msgpack python3-msgpack
        # PyPI has no 32-bit wheels of these.
        if [ "$(getconf LONG_BIT)" = 32 ]; then
            need zstandard python3-zstandard
            need lz4 python3-lz4
            # Where this one is too old, Raspberry Pi OS's pip finds a newer one, which needs the same libraries.
            need PIL python3-pil
        fi
        if [ -e /etc/rpi-issue ]; then need picamera2 python3-picamera2; fi
        if grep --quiet --no-messages -e brcm,bcm283 -e brcm,bcm2711 -e nvidia,tegra /proc/device-tree/compatible; then
            need gi python3-gi
            need_packages gir1.2-gstreamer-1.0 gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-tools
        fi
    fi
    if [ -n "$missing" ]; then
        [ "$(id -u)" = 0 ] || fail "first run: sudo apt-get install$missing"
        apt-get update
        # shellcheck disable=SC2086
        apt-get install --yes --no-install-recommends $missing
    fi
}

install_program() {
    # A node needs the system's NumPy, since Picamera2 and OpenCV were built against it.
    if [ "$role" = node ]; then
        "$python" -m venv --system-site-packages "$prefix"
        # An older pip lets the system's packages into its builds, where Ubuntu 22.04's `packaging` is too old.
        "$prefix/bin/pip" install --quiet 'pip>=23'
        "$prefix/bin/pip" install --quiet --no-warn-conflicts --prefer-binary --requirement "$here/node-requirements.txt"
        "$prefix/bin/pip" install --quiet --no-deps "$here/.."
        "$prefix/bin/python" -c "import av, sys; sys.exit('libx264' not in av.codecs_available)" ||
            echo "install.sh: this PyAV has no libx264. Without a hardware encoder, use codec jpeg or a 64-bit system" >&2
    else
        "$python" -m venv "$prefix"
        "$prefix/bin/pip" install --quiet "$here/.."
    fi
}

# example NAME FILE: settings may hold a camera's password, so only root and the service read them.
example() {
    [ -e "/etc/upsight/$2" ] || install -D --mode 640 --group "upsight-$role" "$here/$1" "/etc/upsight/$2"
}

install_service() {
    user=upsight-$role
    # A unit does not start if it names a group that the system lacks.
    for group in video render plugdev; do groupadd --system --force "$group"; done
    # Where both are installed, the command is the sink's, which has everything.
    if [ "$role" = sink ] || [ ! -e /usr/local/bin/upsight ]; then ln -sf "$prefix/bin/upsight" /usr/local/bin/upsight; fi
    if [ "$role" = node ]; then
        id "$user" >/dev/null 2>&1 || useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin "$user"
        example node.toml node.toml.example
        install --mode 644 "$here/upsight-node@.service" /etc/systemd/system/
        next="copy node.toml.example to door.toml in /etc/upsight, with its key; then: systemctl enable --now upsight-node@door"
    else
        id "$user" >/dev/null 2>&1 || useradd --system --user-group --home-dir /var/lib/upsight --shell /usr/sbin/nologin "$user"
        install --directory --mode 700 --owner "$user" --group "$user" /var/lib/upsight
        example "$service.toml" "$service.toml"
        install --mode 644 "$here/upsight-sink.service" "$here/upsight-site.service" /etc/systemd/system/
        next="sudo -H -u $user upsight keys add door -o /var/lib/upsight/door.key"
        [ "$service" = sink ] || next="name your cameras in /etc/upsight/site.toml"
        next="$next; then: systemctl enable --now upsight-$service"
        set -- 'upsight-site*'
    fi
    systemctl daemon-reload
    systemctl try-restart "$user*" "$@"
    echo "Installed. Next: $next"
}

case $role in
    node | sink) ;;
    *) fail "say what to install: site, sink or node" ;;
esac
[ $# -gt 1 ] || [ "$(id -u)" = 0 ] || fail "run it with sudo"
"$python" -c "import sys; sys.exit(sys.version_info < (3, 10))" || fail "upsight needs Python 3.10 or later"

umask 022
install_system_packages
install_program
[ $# -gt 1 ] || install_service
