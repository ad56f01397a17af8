//go:build !linux

package export

import "os"

func startWriteback(*os.File, int64, int64) {}
