"""Wheels with a pybind11 from before NumPy 2: a real call under NumPy 1 and 2, beside what `lock` does about it."""

import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, CUTOFF, UV, run

START = (
    "import numpy as np; X = np.random.RandomState(0).rand(10, 4); V = np.vstack([np.zeros(3), np.eye(3)]); "
    "F = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]); "
)
# A release, and code that leaves its result in `r`. The first group is what the rules were drawn from.
TUNED = {
    "gtsam==4.2": "import gtsam; r = gtsam.noiseModel.Diagonal.Sigmas(X[0]).sigmas()",
    "potpourri3d==1.0.0": "import potpourri3d as p; r = p.compute_distance(V, F, 0)",
    "robust-laplacian==0.2.7": "import robust_laplacian as p; r = p.mesh_laplacian(V, F)[0].toarray()",
    "poselib==2.0.0": "import poselib; c = poselib.CameraPose(); c.t = V[1]; r = c.t",
    "contourpy==1.1.0": "import contourpy as c; r = c.contour_generator(z=X).filled(0.3, 0.8)",
    "boost-histogram==1.3.2": "import boost_histogram as b; a = b.axis.Regular(4, 0, 1); r = a.edges, a.centers",
    "mapbox-earcut==1.0.1": "import mapbox_earcut as e; r = e.triangulate_float64(X[:4, :2], np.array([4]))",
    "qdldl==0.1.7.post0": "import qdldl, scipy.sparse as s; r = qdldl.Solver(s.eye(4, format='csc')).solve(X[0])",
    "pymatching==2.1.0": "import pymatching as p; r = p.Matching([[1, 1, 0], [0, 1, 1]]).decode([1, 0])",
    "pedalboard==0.7.7": "import pedalboard as p; r = p.Gain(6)(X[:, 0].astype('f4'), 44100)",
    "chroma-hnswlib==0.7.3": (
        "import hnswlib; i = hnswlib.Index('l2', 4); i.init_index(20); i.add_items(X); r = i.knn_query(X[:2], k=3)"
    ),
    "pybind11-rdp==0.1.3": "from pybind11_rdp import rdp; r = rdp(X[:, :2], epsilon=0.2)",
    "xatlas==0.0.8": "import xatlas; r = xatlas.parametrize(V, F)",
    "stim==1.12.0": "import stim; r = stim.Circuit('X 0\\nM 0 1 2').compile_sampler().sample(2)",
    "ducc0==0.32.0": "import ducc0; r = ducc0.fft.r2c(X[:, 0])",
}
UNTUNED = {
    "kiss-icp==0.4.0": "from kiss_icp.voxelization import voxel_down_sample as f; r = np.sort(f(X[:, :3], 0.1), 0)",
    "libigl==2.5.0": "import igl; r = igl.random_search(lambda x: 1.0, V[0], V[1], 5)[0]",
    "small-gicp==0.1.1": "import small_gicp as s; r = s.PointCloud(X[:, :3]).points()",
    "celerite2==0.3.0": (
        "import celerite2 as c; t = c.terms.SHOTerm(S0=1, w0=1, Q=1); g = c.GaussianProcess(t); "
        "g.compute(np.arange(4.0), yerr=0.1); r = round(g.log_likelihood(X[0]), 8)"
    ),
    "awkward-cpp==26": "import awkward_cpp.lib._ext as e; b = e.ArrayBuilder(); b.real(1.5); r = b.to_buffers()",
    "manifold3d==2.2.2": "import manifold3d as m; r = m.Manifold.cube(1, 2, 3).to_mesh().vert_properties",
    "pycolmap==0.6.1": "import pycolmap as p; r = p.Rotation3d(X[0, :3]).matrix().round(6)",
    "ruckig==0.9.2": "import ruckig as k; i = k.InputParameter(3); i.target_position = X[0, :3]; r = i.target_position",
    "qulacs==0.6.2": (
        "import qulacs as q; s = q.QuantumState(1); q.gate.DenseMatrix(0, X[:2, :2]).update_quantum_state(s); "
        "r = s.get_vector()"
    ),
    "point-cloud-utils==0.30.4": "import point_cloud_utils as p; r = p.mesh_face_areas(V, F)",
    "fast-matrix-market==1.7.4": (
        "import fast_matrix_market as f, io; b = io.BytesIO(); f.write_array(b, X); "
        "r = f.read_array(io.BytesIO(b.getvalue()))"
    ),
}


def real_call(pin, code, folder):
    """How the call ends under NumPy 2, given its result under NumPy 1."""
    python, results = folder / "env/bin/python", []
    for numpy in ("1.26.4", "2.1.1"):
        (folder / "overrides.txt").write_text(f"numpy=={numpy}")
        run(*UV, "venv", "--clear", "--python", sys.executable, folder / "env")
        options = ["-p", python, "--overrides=overrides.txt", "--exclude-newer=2024-10-01", "--only-binary=:all:"]
        run(*UV, "pip", "install", *options, pin, "numpy", cwd=folder)
        results.append(run(python, "-c", f"{START}{code}; np.set_printoptions(legacy='1.21'); print(r)", cwd=folder))
    old, new = results
    return "not run" if old.code else "fails" if new.code else "works" if old.out == new.out else "wrong"


def verdict(pin, folder):
    """What `lock` does about NumPy."""
    (folder / "requirements.in").write_text(f"{pin}\nnumpy\n")
    locked = run(*ABISOLVE, "lock", "--upgrade", CUTOFF, cwd=folder)
    (folder / "requirements.txt").unlink(missing_ok=True)
    if locked.code:
        return "refused"
    return "stays" if "moved: numpy" not in locked.err else "guess" if "on a guess" in locked.err else "moved"


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        for pin, code in (TUNED | UNTUNED).items():
            if len(sys.argv) == 1 or pin.partition("=")[0] in sys.argv:
                real, said = real_call(pin, code, Path(folder)), verdict(pin, Path(folder))
                is_missed = real in ("fails", "wrong") and said == "stays"
                missed += is_missed
                print(f"{pin:28}{real:9}{said}{' MISSED' if is_missed else ''}", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
