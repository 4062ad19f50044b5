# Blind compaction on XQuAD. docs/figures.md gives the command, which names the data file.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 100 Mbit/s, rtt: 10 ms}
task: {file: xquad.en.json, documents: 7}
fidelity: true
answer_tokens: 16
methods:
  - text
  - snapkv: {budget: 12.5%}
  - h2o: {budget: 25%}
  - kvzip: {budget: [25%, 12.5%]}
  - attention_matching: {budget: 12.5%}
  - [attention_matching: {budget: 12.5%}, packed]
