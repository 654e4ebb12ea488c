package disk

// PathWithoutProc is what Path falls back on where there is no /proc.
func PathWithoutProc(d Dir) (string, error) { return searchPath(d.(*osDir).self) }
