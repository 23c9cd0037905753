# Fetches Debian packages into a folder, so that the emulated machines install nothing on the host.

# Prints the packages named, and those that they need and the host lacks.
with_dependencies() {
    apt-get install --simulate --reinstall --no-install-recommends "$@" | awk '/^Inst/ {print $2}'
}

# Usage: unpack FOLDER PACKAGE...
unpack() {
    local folder=$1 package name
    shift
    for name in bin lib sbin; do # As on the host, these are links into /usr.
        mkdir -p "$folder/usr/$name"
        ln -sfn "usr/$name" "$folder/$name"
    done
    (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "$@")
    for package in "$folder"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$folder"
        rm "$package"
    done
}
