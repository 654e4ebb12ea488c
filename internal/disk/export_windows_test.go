package disk

// The calls whose answers tests inject.
var (
	CreateFile        = &createFile
	SetInformation    = &setInformation
	VolumeInformation = &volumeInformation
)

var (
	IsLocal   = isLocal
	PlainPath = plainPath
	DirPath   = dirPath
	FinalPath = finalPath
)
