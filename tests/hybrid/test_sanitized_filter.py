from sanitizers import run_sanitized

CODE = """
import signalbench as sb
from learning import SMOOTH, chosen, fit, sample

model = sb.Lorenz96(sites=7, process_variance=0.01)
training = sample(model, 300, missing=0.2)
for settings in ({}, {"learns_from": "observations", "correct": "transition"}):
    fitted = fit("learned_filter", model, training, assume={"forcing": 6}, **settings)
    fitted.estimate(training[0], SMOOTH)
    print(chosen(fitted, training)[1])
"""


def test_the_kernel_stays_within_its_arrays():
    corrections = run_sanitized(CODE).splitlines()
    assert len(corrections) == 2 and not {"none", "noise"} & set(corrections)
