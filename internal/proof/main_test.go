// The tests here cut across all packages: one table of operations goes through
// every crash state, every failing call, a kill at each step and real power cuts.
package proof_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"stop": stopRole, "frugal": frugalRole})
}

// stopRole runs an operation, and waits to be killed at its nth step.
func stopRole(args []string) error {
	var steps atomic.Int64
	return named(args[0]).run(args[1], testkit.OnStep(func(step string) {
		fmt.Fprintln(testkit.Appender(args[3]), step)
		if int(steps.Add(1)) == testkit.Atoi(args[2]) {
			testkit.Ready()
		}
	}))
}

// frugalRole does jobs of many files with only 256 descriptors.
func frugalRole(args []string) error {
	if err := testkit.LimitDescriptors(256); err != nil {
		return err
	}
	parents := atomicfile.WithParents(0o755)
	q := atomicfile.NewQueue(parents)
	for name := range testkit.ManyFiles(args[0]+"/queued/", 300, 100) {
		q.Update(name, 0o644, testkit.Increment)
	}
	return errors.Join(
		q.Close(context.Background()),
		atomicfile.WriteFiles(context.Background(), testkit.ManyFiles(args[0]+"/wide/", 400, 200), 0o644, parents),
		atomicfile.WriteFiles(context.Background(), testkit.ManyFiles(args[0]+"/programs/", 700, 31), 0o755, parents),
		testkit.RecoverDir(args[0]),
	)
}
