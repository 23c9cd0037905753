import subprocess

import pytest

from testbed.harness import python_command
from testbed.needs import REPOSITORY

pytestmark = pytest.mark.slow


def test_warming_up_leaves_nothing_to_compile_or_load():
    script = """
        import fusenode
        from fusenode.objects.hierarchy import edges, kernels
        from fusenode.objects.hough_forest import trees
        from fusenode.objects.warming import warm_up
        from tests.objects.things import desk

        def signatures():
            every = (each for file in (edges, kernels, trees) for each in vars(file).values())
            return [len(each.signatures) for each in every if hasattr(each, "signatures")]

        warm_up()
        ready = signatures()
        assert kernels.evaluate_parts.signatures  # only categories use it, and they train slowly
        frames = [desk(seed) for seed in range(5)]
        examples = [fusenode.Example("a", p, box=box) for p, box in frames]
        model = fusenode.train_objects(examples, backbone=None)
        assert model.hough_forests and fusenode.ObjectFinder(model).find(frames[0][0])
        assert signatures() == ready
    """
    subprocess.run(python_command(script), cwd=REPOSITORY, check=True)
