"""The tests build on each other's runs, which saves minutes. Each also passes alone."""

import shutil

import pytest

from projects import Project


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, warm):
    project = Project(tmp_path_factory.mktemp("dvc"), warm)
    output = project.dvc("repro")
    project.commit()
    shutil.copytree(project.photos, project.photos.with_name("originals"))
    return project, output


@pytest.fixture
def project(first_run):
    """Back at the first run, but with all that later ones left in the store."""
    project, _ = first_run
    project.git("reset", "--hard")
    shutil.rmtree(project.photos)
    shutil.copytree(project.photos.with_name("originals"), project.photos)
    project.dvc("checkout", "--force")
    return project
