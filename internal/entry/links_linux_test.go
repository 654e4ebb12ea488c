package entry_test

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// Inside, neither the directory's owner nor the link's is mapped, so both read as the overflow id.
func TestStrangersLinkIsRefusedInAUserNamespace(t *testing.T) {
	if testkit.InUserNamespace() {
		for _, function := range []string{"WriteFile", "Create", "Update", "Queue", "ReadFile", "Open", "Lock"} {
			assert.ErrorIs(t, testkit.Functions[function]("tmp/theirs"), fs.ErrPermission, function)
		}
		assert.ErrorIs(t, testkit.Clear("tmp/dir"), fs.ErrPermission)
		assert.NoError(t, testkit.WriteFile("tmp/mine"))
		return
	}
	testkit.NeedRoot(t)
	testkit.Sandbox(t, 0, `mkdir -m 1777 tmp; ln -s ../f tmp/theirs; ln -s .. tmp/dir; ln -s ../g tmp/mine
		chown 70000 tmp; chown -h 70001 tmp/theirs tmp/dir`)
	testkit.RerunInUserNamespace(t)
	assert.Equal(t, "old\n[1,2]", testkit.Sh(t, "cat f g"))
}

func TestMessagesSpeakToWhoeverRunsTheProgram(t *testing.T) {
	uid := testkit.OrdinaryUser()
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
