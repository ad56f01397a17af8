package main

import (
	"fmt"
	"runtime"
)

// version is set by the Makefile, from the Git tag or commit.
var version = "unknown"

type versionCmd struct{}

func (versionCmd) Run() error {
	_, err := fmt.Printf("muster %s (%s, %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
