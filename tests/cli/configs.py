"""Configuration files for the sites that `conftest` writes."""

import tgmvad

DATA = '[data]\nfeatures = {rgb = "rgb"}\nlabels = "labels.csv"\nannotations = "spans.txt"\n'
WITHOUT_TEXT = f'out = "out"\n{DATA}[eval]\nbootstrap = 0\n[fit]\ndim = 8\nepochs = 1\n'
WITH_TEXT = f"""
out = "out"
cache = "../cache"
{DATA}captions = "captions.jsonl"
[msta]
model = "llm.gguf"
[summarize]
prompt = "summarize.txt"
excerpt = 0
[label]
prompt = "label.txt"
samplings = 1
examples = 2
calibrate = false
[generate]
prompt = "generate.txt"
count = 2
threshold = 0
examples = 2
per-context = 8
verify = false
[eval]
bootstrap = 0
[fit]
text_encoder = "encoder"
dim = 8
epochs = 2
text_epochs = 1
"""
VIDEOS = '[data]\nvideos = "videos"\nlabels = "labels.csv"\n'
FROM_VIDEOS = f'{VIDEOS}[fit]\nmodalities = "flow"\ndim = 8\nepochs = 1\n'


def run(folder, text):
    (folder / "run.toml").write_text(text)
    return tgmvad.run(folder / "run.toml")
