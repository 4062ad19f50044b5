# The cache codecs on XQuAD. docs/figures.md gives the command, which names the two data files.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 100 Mbit/s, rtt: 10 ms}
task: {file: xquad.en.json}
calibration: squad.calibration.json
fidelity: true
answer_tokens: 16
methods:
  - text
  - packed: {bits: [4, 2]}
  - kivi
  - cachegen
  - transform
  - transform: {bytes_per_token: [400, 200]}
  - transform: {bytes_per_token: [800, 400], weighted: false}
