//go:build !linux

package dictionary

func adviseHugePages([]slot) {}
