package embedded_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestCompletion_CompletesCommandsAndFlags(t *testing.T) {
	t.Parallel()
	bash := exec.Command("bash", "-c",
		`eval "$(muster completion bash)"; complete -p muster; COMP_LINE="muster mig" muster; COMP_LINE="muster up --no-r" muster`)
	bash.Env = append(os.Environ(), "PATH="+filepath.Dir(testenv.GetBinary(t))+":"+os.Getenv("PATH"))

	output, err := bash.CombinedOutput()

	require.NoError(t, err, string(output))
	require.Equal(t, "complete -o filenames -C 'muster' muster\nmigrate\n--no-runner\n", string(output))
}
