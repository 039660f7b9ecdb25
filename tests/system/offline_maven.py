"""A Maven repository for the Java client's own pom.xml, from Debian's packages and the generator's jar."""

import shutil
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

DEBIAN = Path("/usr/share/maven-repo")
# Debian has no jsr310, and the generator's needs a newer Jackson than Debian's.
FROM_THE_GENERATOR = {
    "jackson-annotations": "com/fasterxml/jackson/annotation/",
    "jackson-core": "com/fasterxml/jackson/core/",
    "jackson-databind": "com/fasterxml/jackson/databind/",
    "jackson-datatype-jsr310": "com/fasterxml/jackson/datatype/jsr310/",
}
# The pom lists it though no source imports it. Were one to, the build would fail.
UNUSED = "jackson-databind-nullable"


def wanted(pom):
    """The group, artifact and version of each dependency and plugin."""
    project = ElementTree.parse(pom)
    properties = {f"${{{node.tag.partition('}')[2]}}}": node.text for node in project.find("{*}properties")}
    for node in project.findall("{*}dependencies/*") + project.findall("{*}build/{*}plugins/*"):
        version = node.findtext("{*}version")
        group = node.findtext("{*}groupId", "org.apache.maven.plugins")
        yield group, node.findtext("{*}artifactId"), properties.get(version, version)


def fill(repository, pom, generator):
    # Debian's jars are relative links, which would dangle in a copy.
    shutil.copytree(DEBIAN, repository, copy_function=lambda source, target: Path(target).symlink_to(source))
    for group, artifact, version in wanted(pom):
        versions = repository.joinpath(*group.split("."), artifact)
        stem, relocation = versions / version / f"{artifact}-{version}", ""
        if artifact in FROM_THE_GENERATOR or artifact == UNUSED:
            stem.parent.mkdir(parents=True, exist_ok=True)
            with ZipFile(generator) as source, ZipFile(f"{stem}.jar", "x") as jar:
                for name in source.namelist():
                    if name.startswith(FROM_THE_GENERATOR.get(artifact, ())):
                        jar.writestr(name, source.read(name))
        elif not stem.parent.exists() and (jar := max(versions.glob("*/*.jar"), default=None)):
            stem.parent.mkdir()
            relocation = f"<relocation><version>{jar.parent.name}</version></relocation>"
        else:
            continue
        with Path(f"{stem}.pom").open("x") as description:
            description.write(
                f"<project><modelVersion>4.0.0</modelVersion><groupId>{group}</groupId>"
                f"<artifactId>{artifact}</artifactId><version>{version}</version>"
                f"<distributionManagement>{relocation}</distributionManagement></project>"
            )
