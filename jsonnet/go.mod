// Pins go-jsonnet, whose C bindings scripts/build-jsonnet builds. Keep it at the version that Argo CD has.
module flotilla/jsonnet

go 1.24.5

tool github.com/google/go-jsonnet/c-bindings

require (
	github.com/google/go-jsonnet v0.22.0 // indirect
	golang.org/x/crypto v0.45.0 // indirect
	golang.org/x/sys v0.38.0 // indirect
	sigs.k8s.io/yaml v1.4.0 // indirect
)
