# The transform codec beside the other cache codecs. It is fitted on first use, on text that the
# model writes itself; with a `calibration:` of real text it needs fewer bytes.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 100 Mbit/s, rtt: 10 ms}
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - packed
  - kivi
  - cachegen
  - transform
  - transform: {bytes_per_token: [400, 200]}
