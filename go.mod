module github.com/graceinit/graceinit

go 1.26.0

require (
	github.com/rs/zerolog v1.34.0
	golang.org/x/sys v0.50.0
)

require (
	github.com/mattn/go-colorable v0.1.14 // indirect
	github.com/mattn/go-isatty v0.0.20 // indirect
)
