package rig

import (
	"os"
	"os/exec"
	"testing"
)

// Need skips a test unless the programs are on PATH. In CI it fails instead.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		if err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("install %s to run this test", program)
		}
	}
}
