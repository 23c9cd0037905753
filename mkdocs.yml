site_name: fusenode
site_description: A streaming sensor-fusion node for camera, thermal IR and microphone
use_directory_urls: false  # so that the site also opens from a folder
hooks: [docs/generate.py]
extra_css: [tables.css]
exclude_docs: "/generate.py\n__pycache__"

theme:
  name: material
  font: false  # do not load fonts from another server
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [node, transports]
          options:
            heading_level: 3
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_options: {warn_missing_types: false}

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - README.md
  - tutorial.md
  - Sensors and pictures:
      - guides/running.md
      - guides/cameras.md
      - guides/thermal.md
      - guides/calibration.md
      - guides/fusion.md
      - guides/fusing-files.md
      - guides/inspection.md
      - guides/named-sensors.md
      - guides/viewer.md
      - guides/simulator.md
  - Recognition:
      - guides/recognition/speech.md
      - guides/recognition/speech-grammars.md
      - guides/recognition/speech-training.md
      - guides/recognition/people.md
      - guides/recognition/objects.md
      - guides/recognition/objects-teaching.md
      - guides/recognition/objects-shapes.md
      - guides/recognition/activity.md
      - guides/recognition/activity-training.md
      - guides/recognition/own-recognizer.md
  - Programs and recordings:
      - guides/subscribing.md
      - guides/extending.md
      - guides/recording.md
      - guides/files.md
      - guides/bags.md
      - guides/ros.md
  - Deployment:
      - guides/night-watch.md
      - guides/deploying.md
      - guides/hosts.md
  - Reference:
      - reference/commands.md
      - reference/launch.md
      - reference/launch-keys.md
      - reference/python.md
      - reference/wire.md
      - reference/alarms.md
      - reference/architecture.md
      - reference/data-sets.md
  - Methods and figures:
      - methods/fusion.md
      - methods/speech.md
      - methods/speech-second-pass.md
      - methods/objects.md
      - methods/detector.md
      - methods/activity.md
      - methods/alignment.md
      - methods/thermal.md
      - methods/speed.md
      - methods/reliability.md
      - methods/alarms.md
  - glossary.md
  - licences.md
