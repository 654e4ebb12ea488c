//go:build !windows

package disk

func (d *osDir) OpenDir(name string) (Dir, error) {
	root, err := d.root.OpenRoot(dirPath(name + "/"))
	if err != nil {
		return nil, osFS{d.root}.whyNoDir(name+"/", bare(err))
	}
	return newDir(root, d.confined)
}
