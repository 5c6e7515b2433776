package keeper

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
)

// A keeper of this release must be understood by every later controller.
func TestProtocolOneFrameIsRead(t *testing.T) {
	const header = `{"op":"held","token":"t","identity":{"pid":7,"start":9,"boot":"b"},"blob":"YQ==","parked":true,` +
		`"exit":{"code":-1,"signal":"SIGKILL","at":"2027-01-02T03:04:05Z","awake":6},"later_field":1}`
	ours, theirs, err := socketPair()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	conn, err := unixConn(ours)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	theirs.Write(append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(header))), 5), header+"state"...))
	m, err := (&wire{conn: conn}).receive()
	if err != nil {
		t.Fatal(err)
	}
	p := processOf(m)
	if m.Op != opHeld || p.Token != "t" || p.Identity != (Identity{7, 9, "b"}) || string(p.Blob) != "a" || !p.Parked ||
		string(p.State) != "state" || p.Exit.Code != -1 || p.Exit.Signal != "SIGKILL" || p.Exit.Awake != 6 || p.Exit.At.Year() != 2027 {
		t.Errorf("%+v", p)
	}
}

func TestSpawnRefusesWhatTheKeeperLacks(t *testing.T) {
	old := &Client{info: Info{Version: "0.1.0"}}
	_, err := old.Spawn(Command{Token: "t", Limits: Limits{Memory: 1}})
	if !errors.Is(err, ErrOldKeeper) || !strings.Contains(err.Error(), "stop the daemon and start it again") {
		t.Errorf("an old keeper: %v", err)
	}
	if err := new(keeper).info().require(allFeatures()); err != nil {
		t.Errorf("this keeper: %v", err)
	}
}

func TestEveryFieldOfASpawnIsKnownToTheFirstKeeperOrHasAFeature(t *testing.T) {
	// When adding a field, add it here with its Feature, and see to Command.requires.
	featureOf := map[string]Feature{
		"Path": "", "Dir": "", "Argv": "", "Env": "", "Pipes": "", "Stdin": "", "Grace": "",
		"Stop": FeatureStopPolicy, "Limits": FeatureTreeLimits, "EndsTree": FeatureWholeTree, "IgnoresHangUp": FeatureWholeTree,
	}
	for field := range reflect.TypeFor[execution]().Fields() {
		feature, listed := featureOf[field.Name]
		if !listed || feature != "" && features[feature] == "" {
			t.Errorf("an older keeper would skip %s in silence", field.Name)
		}
	}
}

func TestUnixSocketReplacesOnlyAStaleOne(t *testing.T) {
	dir, err := os.MkdirTemp("", "k") // short enough for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "s")
	k, s := &keeper{listeners: map[string]*listener{}}, socket{"control", "unix", text(path)}

	os.WriteFile(path, []byte("mine"), 0o600)
	if _, err := k.listen(s); err == nil || !strings.Contains(err.Error(), "not a socket") {
		t.Errorf("over a file: %v", err)
	}
	os.Remove(path)

	other, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := k.listen(s); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("over a live socket: %v", err)
	}
	other.SetUnlinkOnClose(false)
	other.Close()

	first, err := k.listen(s)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := k.listen(socket{"control", "unix", text(filepath.Join(dir, "missing", "s"))}); err == nil {
		t.Error("bound in a missing directory")
	}
	if again, _ := k.listen(s); again[0] != first[0] {
		t.Error("the socket was not kept")
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
	k.unlisten("control")
	if _, err := os.Stat(path); err == nil {
		t.Error("the socket's file was left")
	}
}
