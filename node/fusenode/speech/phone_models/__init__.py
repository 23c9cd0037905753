"""Speaker-independent phone HMMs, which adapt as they listen.

A `phone_model` is built from a grammar, without training. `sphinx` reads the public
`acoustic_model`, and `triphones` expands the grammar's words into its states. At run time,
`mfcc` and `noise_compensation` compute the features, and `phone_loop` scores them against
arbitrary speech.

`learning` aligns each clear command, and adds it to the statistics of `speaker_adaptation` and
`lip_adaptation`, which are held in `keyed_sums`.
`learned_statistics` stores and merges them.
"""
