"""Compiles the fusion kernels for a Cortex-A72, and counts what their inner loops contain.

It runs on any processor, since it only reads the assembly. Counts show how good the code is, but
they are not times. Both sides of a branch inside a loop are counted.
"""

import argparse
import os
import platform
import re
from collections import defaultdict
from pathlib import Path

os.environ["NUMBA_OPT"] = "0"  # Numba must not optimise for the host first.

import numba
from llvmlite import binding as llvm

import fusenode.imaging.fusion.image_fusion  # noqa: F401 (it declares the kernels)
from fusenode.jit.kernels import _signatures

TRIPLES = {"cortex-a72": "aarch64-unknown-linux-gnu", "haswell": "x86_64-unknown-linux-gnu"}
SHORTEST_LOOP = 12  # Shorter ones fill margins.
COUNTED = {
    "Instructions": r"",
    "Spills and reloads": r"\d+-byte (Folded )?(Spill|Reload)",
    "Scalar float": r"^(f(?!mov)\w+|[su]cvtf)\s+[sd]\d|^v(?!mov|broadcast)\w+s[sd]\s",
}


def assembly(kernel, signature, cpu):
    options = {key: value for key, value in kernel.targetoptions.items() if key != "nopython"}
    uncached = numba.njit(**options | {"no_cpython_wrapper": True})(kernel.py_func)
    uncached.compile(signature)
    machine = llvm.Target.from_triple(TRIPLES[cpu]).create_target_machine(cpu=cpu, opt=3)
    machine.set_asm_verbosity(True)  # The comments mark loops and spills.
    module = llvm.parse_assembly(uncached.inspect_llvm(uncached.signatures[0]))
    module.triple, module.data_layout = TRIPLES[cpu], str(machine.target_data)
    for function in module.functions:  # Drops the helpers once they have been inlined.
        if not function.is_declaration and kernel.__name__ not in function.name:
            function.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False  # as Numba has them
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)


def inner_loops(text):
    """The instructions of each loop that contains no other."""
    loops, innermost = defaultdict(list), []
    for block in re.split(r"^(?=\.LBB|(?://|#) %bb)", text, flags=re.MULTILINE):
        header = re.match(r"\.L(BB\w+):", block) if "Loop Header" in block else None
        if header and "This Inner Loop Header" in block:
            innermost.append(header[1])
        if owner := header or re.search(r"in Loop: Header=(BB\w+)", block):
            loops[owner[1]] += re.findall(r"^\t([a-z].*)", block, flags=re.MULTILINE)
    return [loops[name] for name in innermost if len(loops[name]) >= SHORTEST_LOOP]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the kernels whose names contain these")
    parser.add_argument("--cpu", choices=TRIPLES, default="cortex-a72", help="haswell has AVX2")
    parser.add_argument("--save", type=Path, help="a folder for the assembly")
    arguments = parser.parse_args()
    platform.machine = lambda: TRIPLES[arguments.cpu].partition("-")[0]  # for `lanes.for_neon`
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    print("Each cell has one number for each inner loop.\n")
    print("| Kernel |", " | ".join(COUNTED), "|\n" + "| --- " * (len(COUNTED) + 1) + "|")
    for kernel, signatures in _signatures.items():
        for number, signature in enumerate(signatures):
            name = f"{kernel.py_func.__module__.rpartition('.')[2]}.{kernel.__name__}.{number}"
            if arguments.names and not any(part in name for part in arguments.names):
                continue
            text = assembly(kernel, signature, arguments.cpu)
            if arguments.save:
                (arguments.save / f"{name}.s").write_text(text)
            loops = inner_loops(text)
            cells = (
                ", ".join(str(sum(bool(re.search(mark, line)) for line in loop)) for loop in loops)
                for mark in COUNTED.values()
            )
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
