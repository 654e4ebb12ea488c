package entry_test

import (
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// Inside, neither the directory's owner nor the link's is mapped, so both read as the overflow id.
func TestStrangersLinkIsRefusedInAUserNamespace(t *testing.T) {
	const inside = "ATOMICFILE_TEST_IN_NAMESPACE"
	if os.Getenv(inside) != "" {
		for _, function := range []string{"WriteFile", "Create", "Update", "Queue", "ReadFile", "Open", "Lock"} {
			assert.ErrorIs(t, testkit.Functions[function]("tmp/theirs"), fs.ErrPermission, function)
		}
		assert.ErrorIs(t, testkit.Clear("tmp/dir"), fs.ErrPermission)
		assert.NoError(t, testkit.WriteFile("tmp/mine"))
		return
	}
	testkit.NeedRoot(t)
	self, err := os.Executable()
	require.NoError(t, err)
	testkit.Sandbox(t, 0, `mkdir -m 1777 tmp; ln -s ../f tmp/theirs; ln -s .. tmp/dir; ln -s ../g tmp/mine
		chown 70000 tmp; chown -h 70001 tmp/theirs tmp/dir`)
	ids := []syscall.SysProcIDMap{{Size: 65537}}
	child := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inside+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	out, err := child.CombinedOutput()
	testkit.Need(t, child.Process != nil, "user namespaces")
	require.NoError(t, err, "%s", out)
	assert.Equal(t, "old\n[1,2]", testkit.Sh(t, "cat f g"))
}

func TestMessagesSpeakToWhoeverRunsTheProgram(t *testing.T) {
	uid := os.Geteuid()
	if uid == 0 {
		uid = testkit.Alice
	}
	testkit.Sandbox(t, uid, `mkfifo fifo; mkdir store; cp f store/rw; cp f store/ro; ln -s store/ro l
		own; chmod 444 store/ro; chmod 555 store`)
	testkit.As(t, uid, nil, func() {
		for name, want := range map[string]string{"fifo": "FIFO", "store": "directory", "store/rw": "directory", "l": "store/ro"} {
			for function, call := range testkit.Writers {
				err := call(name)
				require.ErrorContains(t, err, want, function)
				assert.NotRegexp(t, `[a-z]\.[A-Z]| [A-Z][a-z]+[A-Z]`, err.Error(), "a Go name")
			}
		}
		assert.True(t, os.IsPermission(atomicfile.WriteFile("l", nil, 0o644)))
	})
}
