"""Tell penguins' species from their measurements, and their weight from the rest."""

import csv
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin

COLUMNS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]

with Path(__file__).with_name("penguins.csv").open(newline="") as file:
    birds = [bird for bird in csv.DictReader(file) if bird["body_mass_g"]]
sizes = np.array([[float(bird[column]) for column in COLUMNS] for bird in birds])
species = [bird["species"] for bird in birds]
known, new, known_species, new_species = train_test_split(sizes, species, random_state=0)

classifier = make_pipeline(StandardScaler(), nearkin.KNeighborsClassifier(n_neighbors=5))
accuracy = classifier.fit(known, known_species).score(new, new_species)
print(f"Species: {accuracy:.1%} right on {len(new)} held-out penguins")

regressor = make_pipeline(StandardScaler(), nearkin.KNeighborsRegressor(n_neighbors=10))
guesses = regressor.fit(known[:, :3], known[:, 3]).predict(new[:, :3])
print(f"Body mass: {abs(guesses - new[:, 3]).mean():.0f} g off on average")
