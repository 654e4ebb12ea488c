package proof_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// Name format 1 is on users' disks, and in programs that run beside this code.
// So its names are spelled out here, and must never be changed to suit a test.

// stems gives, for a target, the part of it that goes into our names.
var stems = map[string]string{
	"State.json":            "State.json",
	strings.Repeat("n", 96): strings.Repeat("n", 96),
	strings.Repeat("N", 97): strings.Repeat("N", 79) + "~311e018afd55956d",
	strings.Repeat("語", 40): strings.Repeat("語", 26) + "~5bab9954b2bdb366",
}

// lockEntry takes the kernel's lock on a file, as another release would.
func lockEntry(t *testing.T, d *sim.Disk, name string, shared bool) (disk.File, error) {
	t.Helper()
	f, err := d.Open(name)
	require.NoError(t, err)
	return f, f.TryLock(shared)
}

func TestLocksOfFormat1ExcludeOurs(t *testing.T) {
	for target, stem := range stems {
		lock, gate := "."+stem+".atomicfile-lock", "."+stem+".atomicfile-gate"
		testkit.InBubble(t, sim.Tree{lock: "", gate: ""}, func(t *testing.T, d *sim.Disk) {
			rlock := func() error {
				return testkit.Release(atomicfile.RLock(testkit.Within(t, 100*time.Millisecond), target, testkit.On(d)))
			}
			waiter, err := lockEntry(t, d, gate, false)
			require.NoError(t, err)
			require.ErrorIs(t, rlock(), atomicfile.ErrLocked, "a waiter at the gate comes first")
			require.NoError(t, waiter.Close())

			sharer, err := lockEntry(t, d, lock, true)
			require.NoError(t, err)
			require.ErrorIs(t, testkit.TryLock(target, testkit.On(d)), atomicfile.ErrLocked)
			require.NoError(t, rlock())
			require.NoError(t, sharer.Close())

			holder, err := lockEntry(t, d, lock, false)
			require.NoError(t, err)
			require.ErrorIs(t, rlock(), atomicfile.ErrLocked)
			require.NoError(t, holder.Close())
		})
	}
}

func TestOurLocksExcludeThoseOfFormat1(t *testing.T) {
	for target, stem := range stems {
		d := sim.New()
		testkit.Hold(t, target, testkit.On(d))
		_, err := lockEntry(t, d, "."+stem+".atomicfile-lock", true)
		require.ErrorIs(t, err, disk.ErrLocked)
	}
}

func TestLeftoversOfFormat1AreUnderstood(t *testing.T) {
	for target, stem := range stems {
		prefix := "." + stem + ".atomicfile-"
		live, retired := prefix+"tmp-4711-1", prefix+"old-9223372036854775807"
		dead := []string{prefix + "gate", prefix + "lock", retired, prefix + "tmp-4711-9223372036854775807"}
		stays := sim.Tree{target: testkit.OldJSON, target + ".kept-42": testkit.CutJSON, live: ""}
		files := testkit.Union(stays)
		for _, name := range dead {
			files[name] = ""
			assert.True(t, atomicfile.IsTemp(name), name)
		}
		files[retired], files[retired+"/f"] = sim.Directory, ""

		for _, path := range []string{".", target} {
			d := sim.From(files)
			_, err := lockEntry(t, d, live, false)
			require.NoError(t, err)
			report, err := atomicfile.Recover(t.Context(), path, testkit.On(d))
			require.NoError(t, err)
			assert.Equal(t, atomicfile.Report{Removed: dead, Busy: []string{live}}, report)
			assert.Equal(t, stays, d.Tree())
		}
	}
}
