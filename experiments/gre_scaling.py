"""Raw GRE scores at lr=1e-7 look trained and are not. Scaled, the same descent converges.

Usage: gre_scaling.py Admission_Predict.csv

The file is in Kaggle's "Graduate Admission 2" (Acharya, Armaan and Antony, 2019; CC0):
https://www.kaggle.com/datasets/mohansacharya/graduate-admissions
"""

import warnings

import pandas as pd
from common import files, panels, save

import regjax

(path,) = files(1, __doc__)
warnings.filterwarnings("ignore", "This run had not converged")  # which is the point
table, at = pd.read_csv(path).rename(columns=str.strip), [338, 292]
figure, ax = panels()
ax.plot(table["GRE Score"], table["Chance of Admit"], ".", color="grey", alpha=0.5)
for name, options in {
    "raw, lr=1e-7": {"scaling": "none", "lr": 1e-7},
    "scaled, lr=0.1": {"scaling": "standard"},
}.items():
    fit = regjax.fit(
        "GRE Score", "Chance of Admit", data=table, test_size=0.2, steps=200, **options
    )
    chances = fit.predict(at)
    print(f"{name}: {fit.status}, condition number {fit.record['condition_number']:.2g}")
    print(
        f"  test R² {fit.metrics['test']['r2']:.3f}; "
        f"chance {chances[0]:.3f} at {at[0]}, {chances[1]:.3f} at {at[1]}"
    )
    ax.plot(at, chances, "D-", lw=2.5, label=f"{name}: {fit.status}")
ax.set(
    title="The same 200 steps, with and without scaling",
    xlabel="GRE Score",
    ylabel="Chance of Admit",
)
ax.legend()
save(figure)
