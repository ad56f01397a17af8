// Command snapshot turns the code packages under sql/code into migrations.
//
// Run from the repository's root, it copies each package into the newest
// snapshot of its sequence and numbers the migration that installs it last.
// With -freeze it then marks every migration as released: from there on they
// are immutable, and the next change starts a new snapshot.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	freeze := flag.Bool("freeze", false, "mark all migrations as released")
	flag.Parse()
	if err := updateSchemas("sql", *freeze); err != nil {
		fmt.Fprintln(os.Stderr, "snapshot:", err)
		os.Exit(1)
	}
}

func updateSchemas(root string, freeze bool) error {
	packages, err := filepath.Glob(filepath.Join(root, "code", "*", "install.sql"))
	if err != nil {
		return err
	}
	for _, install := range packages {
		code := filepath.Dir(install)
		s := sequence{codeDirectory: code, migrationDirectory: filepath.Join(root, "migrations", filepath.Base(code))}
		if err := s.updateMigrations(); err != nil {
			return err
		}
		if freeze {
			if err := s.markReleased(); err != nil {
				return err
			}
		}
	}
	return nil
}
