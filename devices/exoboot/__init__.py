"""The controller for a pair of Dephy ExoBoots. No Django, no torch; not yet run on hardware.

Other packages need `client` (drive a rig), `config` (describe it), `status` (what it answers) and
`space` (which profiles may be offered). docs/exoboot.md has the whole picture.
"""
