"""Train one model on a prepared directory and score it. Requires only PyTorch, NumPy and sacreBLEU."""

from nmt_baselines.standalone import run_command, train_and_score

if __name__ == "__main__":
    run_command(train_and_score, "python -m nmt_baselines", __doc__)
