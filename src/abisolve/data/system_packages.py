"""Which package of a system holds a library that wheels often leave to the system."""

import re
from fnmatch import fnmatchcase

from abisolve.model.object_names import library_name, stem

DEBIAN, DEBIANS_FFMPEG = "Debian 12", 5  # the system whose names for apt these are
# By soname: the package for apt, and that for dnf. apk needs no names, since it installs by soname.
_PACKAGES = {
    "libGL.so.1": ("libgl1", "mesa-libGL"),
    "libEGL.so.1": ("libegl1", "mesa-libEGL"),
    "libGLESv2.so.2": ("libgles2", "libglvnd-gles"),
    "libGLU.so.1": ("libglu1-mesa", "mesa-libGLU"),
    "libGLX.so.0": ("libglx0", "libglvnd-glx"),
    "libOpenGL.so.0": ("libopengl0", "libglvnd-opengl"),
    "libOSMesa.so.8": ("libosmesa6", "mesa-libOSMesa"),
    "libOpenCL.so.1": ("ocl-icd-libopencl1", "ocl-icd"),
    "libvulkan.so.1": ("libvulkan1", "vulkan-loader"),
    "libgbm.so.1": ("libgbm1", "mesa-libgbm"),
    "libdrm.so.2": ("libdrm2", "libdrm"),
    "libdrm_amdgpu.so.1": ("libdrm-amdgpu1", "libdrm"),
    "libva.so.2": ("libva2", "libva"),
    "libva-drm.so.2": ("libva-drm2", "libva"),
    "libICE.so.6": ("libice6", "libICE"),
    "libSM.so.6": ("libsm6", "libSM"),
    "libX11.so.6": ("libx11-6", "libX11"),
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb"),
    "libXau.so.6": ("libxau6", "libXau"),
    "libXcomposite.so.1": ("libxcomposite1", "libXcomposite"),
    "libXcursor.so.1": ("libxcursor1", "libXcursor"),
    "libXdamage.so.1": ("libxdamage1", "libXdamage"),
    "libXext.so.6": ("libxext6", "libXext"),
    "libXfixes.so.3": ("libxfixes3", "libXfixes"),
    "libXft.so.2": ("libxft2", "libXft"),
    "libXi.so.6": ("libxi6", "libXi"),
    "libXinerama.so.1": ("libxinerama1", "libXinerama"),
    "libXmu.so.6": ("libxmu6", "libXmu"),
    "libXrandr.so.2": ("libxrandr2", "libXrandr"),
    "libXrender.so.1": ("libxrender1", "libXrender"),
    "libXss.so.1": ("libxss1", "libXScrnSaver"),
    "libXt.so.6": ("libxt6", "libXt"),
    "libXtst.so.6": ("libxtst6", "libXtst"),
    "libXxf86vm.so.1": ("libxxf86vm1", "libXxf86vm"),
    "libxcb.so.1": ("libxcb1", "libxcb"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-dri3.so.0": ("libxcb-dri3-0", "libxcb"),
    "libxcb-glx.so.0": ("libxcb-glx0", "libxcb"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
    "libxcb-render.so.0": ("libxcb-render0", "libxcb"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxcb-shm.so.0": ("libxcb-shm0", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb"),
    "libxcb-util.so.1": ("libxcb-util1", "xcb-util"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb"),
    "libxcb-xinerama.so.0": ("libxcb-xinerama0", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxkbfile.so.1": ("libxkbfile1", "libxkbfile"),
    "libxshmfence.so.1": ("libxshmfence1", "libxshmfence"),
    "libwayland-client.so.0": ("libwayland-client0", "libwayland-client"),
    "libwayland-cursor.so.0": ("libwayland-cursor0", "libwayland-cursor"),
    "libwayland-egl.so.1": ("libwayland-egl1", "libwayland-egl"),
    "libwayland-server.so.0": ("libwayland-server0", "libwayland-server"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libgio-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libgmodule-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libgobject-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libatk-1.0.so.0": ("libatk1.0-0", "atk"),
    "libatk-bridge-2.0.so.0": ("libatk-bridge2.0-0", "at-spi2-atk"),
    "libgtk-3.so.0": ("libgtk-3-0", "gtk3"),
    "libgdk-3.so.0": ("libgtk-3-0", "gtk3"),
    "libgdk_pixbuf-2.0.so.0": ("libgdk-pixbuf-2.0-0", "gdk-pixbuf2"),
    "libgstreamer-1.0.so.0": ("libgstreamer1.0-0", "gstreamer1"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libcairo.so.2": ("libcairo2", "cairo"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype"),
    "libharfbuzz.so.0": ("libharfbuzz0b", "harfbuzz"),
    "libharfbuzz-subset.so.0": ("libharfbuzz-subset0", "harfbuzz"),
    "libpango-1.0.so.0": ("libpango-1.0-0", "pango"),
    "libpangocairo-1.0.so.0": ("libpangocairo-1.0-0", "pango"),
    "libpangoft2-1.0.so.0": ("libpangoft2-1.0-0", "pango"),
    "libpng16.so.16": ("libpng16-16", "libpng"),
    "libheif.so.1": ("libheif1", "libheif"),
    "libjpeg.so.62": ("libjpeg62-turbo", "libjpeg-turbo"),
    "libturbojpeg.so.0": ("libturbojpeg0", "turbojpeg"),
    "libwebp.so.7": ("libwebp7", "libwebp"),
    "libopenslide.so.0": ("libopenslide0", "openslide"),
    "libgeos_c.so.1": ("libgeos-c1v5", "geos"),
    "libvips.so.42": ("libvips42", "vips"),
    "libzbar.so.0": ("libzbar0", "zbar"),
    "libcups.so.2": ("libcups2", "cups-libs"),
    "libnspr4.so": ("libnspr4", "nspr"),
    "libplc4.so": ("libnspr4", "nspr"),
    "libplds4.so": ("libnspr4", "nspr"),
    "libnss3.so": ("libnss3", "nss"),
    "libnssutil3.so": ("libnss3", "nss-util"),
    "libsmime3.so": ("libnss3", "nss"),
    "libasound.so.2": ("libasound2", "alsa-lib"),
    "libjack.so.0": ("libjack-jackd2-0", "jack-audio-connection-kit"),
    "libopus.so.0": ("libopus0", "opus"),
    "libportaudio.so.2": ("libportaudio2", "portaudio"),
    "libpulse.so.0": ("libpulse0", "pulseaudio-libs"),
    "libpulse-mainloop-glib.so.0": ("libpulse-mainloop-glib0", "pulseaudio-libs-glib2"),
    "libpulse-simple.so.0": ("libpulse0", "pulseaudio-libs"),
    "libsndfile.so.1": ("libsndfile1", "libsndfile"),
    "libsox.so.3": ("libsox3", "sox"),
    "libatomic.so.1": ("libatomic1", "libatomic"),
    "libgfortran.so.5": ("libgfortran5", "libgfortran"),
    "libgomp.so.1": ("libgomp1", "libgomp"),
    "libquadmath.so.0": ("libquadmath0", "libquadmath"),
    "libblas.so.3": ("libblas3", "blas"),
    "liblapack.so.3": ("liblapack3", "lapack"),
    "libopenblas.so.0": ("libopenblas0-pthread", "openblas-serial"),
    "libgmp.so.10": ("libgmp10", "gmp"),
    "libtbb.so.12": ("libtbb12", "tbb"),
    "libhwloc.so.15": ("libhwloc15", "hwloc-libs"),
    "libnuma.so.1": ("libnuma1", "numactl-libs"),
    "libibverbs.so.1": ("libibverbs1", "libibverbs"),
    "libmlx5.so.1": ("ibverbs-providers", "libibverbs"),
    "librdmacm.so.1": ("librdmacm1", "librdmacm"),
    "libmpi.so.40": ("libopenmpi3", "openmpi"),
    "libarchive.so.13": ("libarchive13", "libarchive"),
    "libbz2.so.1.0": ("libbz2-1.0", "bzip2-libs"),
    "liblz4.so.1": ("liblz4-1", "lz4-libs"),
    "liblzma.so.5": ("liblzma5", "xz-libs"),
    "libz.so.1": ("zlib1g", "zlib"),
    "libzstd.so.1": ("libzstd1", "libzstd"),
    "libbrotlidec.so.1": ("libbrotli1", "libbrotli"),
    "libcrypt.so.1": ("libcrypt1", "libxcrypt-compat"),
    "libcrypto.so.3": ("libssl3", "openssl-libs"),
    "libssl.so.3": ("libssl3", "openssl-libs"),
    "libsasl2.so.2": ("libsasl2-2", "cyrus-sasl-lib"),
    "libsodium.so.23": ("libsodium23", "libsodium"),
    "libcurl.so.4": ("libcurl4", "libcurl"),
    "libgssapi_krb5.so.2": ("libgssapi-krb5-2", "krb5-libs"),
    "libkrb5.so.3": ("libkrb5-3", "krb5-libs"),
    "libelf.so.1": ("libelf1", "elfutils-libelf"),
    "libexpat.so.1": ("libexpat1", "expat"),
    "libffi.so.8": ("libffi8", "libffi"),
    "libltdl.so.7": ("libltdl7", "libtool-ltdl"),
    "libmagic.so.1": ("libmagic1", "file-libs"),
    "libmariadb.so.3": ("libmariadb3", "mariadb-connector-c"),
    "libodbc.so.2": ("libodbc2", "unixODBC"),
    "libodbcinst.so.2": ("libodbcinst2", "unixODBC"),
    "libpq.so.5": ("libpq5", "libpq"),
    "libsqlite3.so.0": ("libsqlite3-0", "sqlite-libs"),
    "libpci.so.3": ("libpci3", "pciutils-libs"),
    "libpcsclite.so.1": ("libpcsclite1", "pcsc-lite-libs"),
    "libtinfo.so.6": ("libtinfo6", "ncurses-libs"),
    "libudev.so.1": ("libudev1", "systemd-libs"),
    "libusb-1.0.so.0": ("libusb-1.0-0", "libusb1"),
    "libuuid.so.1": ("libuuid1", "libuuid"),
    "libxml2.so.2": ("libxml2", "libxml2"),
    "libxslt.so.1": ("libxslt1.1", "libxslt"),
}
# The Visual C++ Redistributable. Nearly every Windows machine has it, and a fresh one or a container does not.
ASSUMED_ON_WINDOWS = ("msvcp140.dll", "msvcp140_*.dll", "vcomp140.dll", "concrt140.dll", "vcruntime140_threads.dll")
GPU_DRIVER = "NVIDIA's driver"
# What to install for libraries that no one package gives on all systems, with the patterns of their sonames.
_PRODUCTS = {
    GPU_DRIVER: ["libcuda.so*", "libnvidia-*", "libnvcuvid.so*", "nvcuda.dll", "nvml.dll", "nvcuvid.dll"],
    "TensorRT": ["libnvinfer*", "libnvonnxparser*"],
    "FFmpeg": ["libav[cdfu]*", "libswresample.*", "libswscale.*", "av[cdfu]*-*.dll", "sw[rs]*-*.dll"],
    "a Java runtime": ["libjvm.so"],
    "a Python that was built with --enable-shared": ["libpython3*"],
    "Microsoft's Visual C++ Redistributable": list(ASSUMED_ON_WINDOWS),
    "Visual Studio's C++ build tools": ["libomp140*.dll"],
    "NVIDIA's CUDA Toolkit": [
        "cu*64_*.dll", "nvrtc64_*.dll", "libcudart.so*", "libcublas*", "libcufft*", "libcurand*", "libcusolver*",
        "libcusparse.so*", "libnvrtc*", "libnvJitLink*", "libnvjpeg.so*", "libnpp[cis]*",
    ],
    "Microsoft MPI": ["msmpi.dll"],
}  # fmt: skip
# By each library of FFmpeg, its number in FFmpeg 4. Every major version since has raised them all by one.
_FFMPEG_4 = {"avcodec": 58, "avdevice": 58, "avfilter": 7, "avformat": 58, "avutil": 56, "swresample": 3, "swscale": 5}
# By a library's name without its version: the formula for Homebrew.
_FORMULAE = {
    "libomp": "libomp",
    "libgomp": "gcc",
    "libgfortran": "gcc",
    "libquadmath": "gcc",
    "libopenblas": "openblas",
    "libmpi": "open-mpi",
    "libpq": "libpq",
    "libodbc": "unixodbc",
    "libssl": "openssl",
    "libcrypto": "openssl",
    "libcairo": "cairo",
    "libglib": "glib",
    "libgobject": "glib",
    "libpango": "pango",
    "libmagic": "libmagic",
    "libportaudio": "portaudio",
    "libsndfile": "libsndfile",
    "libsox": "sox",
    "libvips": "vips",
    "libzbar": "zbar",
}


def name_for(manager: str, soname: str) -> str | None:
    """What a package manager is to be asked for. dnf and apk also know a package by the sonames that it provides."""
    if ffmpeg_version(soname):
        return "ffmpeg-free" if manager == "dnf" else "ffmpeg"
    if product_with(soname):
        return None
    if manager == "apk":
        return f"so:{soname}"
    if manager == "brew":
        return formula_with(soname)
    apt, dnf = package_with(soname) or (None, f"{soname}()(64bit)")
    return dnf if manager == "dnf" else apt


def package_with(soname: str) -> tuple[str, str] | None:
    """The packages of apt and of dnf that hold a library, if known. A name with no version stands for any version."""
    return next((names for known, names in _PACKAGES.items() if f"{known}.".startswith(f"{soname}.")), None)


def product_with(soname: str) -> str | None:
    """The product that brings a library which no system package holds, such as a driver's. None if it is not known."""
    file = library_name(soname)
    return next((name for name, patterns in _PRODUCTS.items() if any(fnmatchcase(file, p) for p in patterns)), None)


def ffmpeg_version(soname: str) -> int | None:
    """The major version of FFmpeg that a library of Linux or macOS belongs to. None for any other library."""
    match = re.fullmatch(r"lib(\w+)\.(?:so\.)?(\d+)(?:\.dylib)?", library_name(soname))
    version = int(match[2]) - _FFMPEG_4[match[1]] + 4 if match and match[1] in _FFMPEG_4 else 0
    return version if version >= 4 else None


def formula_with(soname: str) -> str | None:
    """The formula of Homebrew that holds a library, if it is known."""
    return _FORMULAE.get(stem(soname))
