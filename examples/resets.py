"""Periodic shrink-and-perturb resets, with an n that anneals after each (arXiv:2305.19452).

Run `python examples/resets.py FOLDER`.
"""

import sys

import tfagents_lite


class Resets(tfagents_lite.Callback):
    def __init__(self, period):
        self.period = period
        self.last_reset = 0

    def on_step(self, run, step):
        if run.step - self.last_reset >= self.period and run.step < 2.5 * self.period:
            run.agent.reset_layers("q/encoder", keep=0.5)
            run.agent.reset_layers("q/head")
            self.last_reset = run.step
        # From 10 down to 3, over the first half of the period.
        progress = min(2 * (run.step - self.last_reset) / self.period, 1)
        horizon = round(10 * 0.3**progress)
        run.set("DQNAgent.update_horizon", horizon)
        run.log("n", horizon)

    # Checkpoints keep this, so a resumed run resets at the same steps.
    def state(self):
        return {"last_reset": self.last_reset}

    def restore(self, state):
        self.last_reset = state["last_reset"]


def main(folder, steps=50_000, bindings=(), callbacks=()):
    callbacks = [Resets(period=steps // 4), *callbacks]
    tfagents_lite.train(
        folder, "dqn_cartpole", bindings, steps=steps, callbacks=callbacks
    )


if __name__ == "__main__":
    main(sys.argv[1])
    print(tfagents_lite.evaluate(sys.argv[1]))
