"""The experiment: from settings to a plan of steps, and the store of their finished work.

Begin with `plan`, and then `steps/base`.

Settings: `params`, `variants`, `parse_variants`, `options` and `path_settings`.
Paths: `layout`, `label_paths`, `outputs` and `run_folder`.
What reads a plan: `preflight`, `forecast`, `countdown` and `report`.
What steps use: `workbench`, `trials` and `store/`.
After a run: `best_model` and `exporting`.
"""
