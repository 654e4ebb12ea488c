package atomicfile_test

import (
	"testing"

	"github.com/atomicfile/atomicfile/internal/testkit"
)

var roles = testkit.Roles{}

func TestMain(m *testing.M) { testkit.Main(m, roles) }
