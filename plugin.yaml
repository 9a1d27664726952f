# The krew manifest, less what only a release can know. `scripts/release --base-url URL` fills in
# each null and writes the result to dist/safeapply.yaml:
#   version      from kubectl_safeapply/_version.py
#   homepage     from --homepage, and left out without it
#   uri, sha256  the address and checksum of each archive that it built
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: safeapply
spec:
  version: null
  homepage: null
  shortDescription: Apply without copying secrets into metadata
  description: |
    kubectl apply copies every manifest, Secret values included, into the
    annotation kubectl.kubernetes.io/last-applied-configuration. This plugin
    does the same client-side three-way merge, but strips or encrypts the
    sensitive values in that record, and masks them in diffs and errors.
    It also finds and removes the values that earlier applies left behind.
  caveats: |
    A later `kubectl apply` of the same object puts its values back into the
    annotation. Find those with:
      kubectl safeapply audit -A

    For tab completion, save the output of `kubectl safeapply completion`
    on your PATH as an executable named kubectl_complete-safeapply.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: null
      sha256: null
      bin: kubectl-safeapply
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: null
      sha256: null
      bin: kubectl-safeapply
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: null
      sha256: null
      bin: kubectl-safeapply
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: null
      sha256: null
      bin: kubectl-safeapply
