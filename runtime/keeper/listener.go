package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// listener is a socket on which connections wait while there is no controller.
type listener struct {
	socket
	fd int
	// node is a unix socket's file.
	node fs.FileInfo
}

func (k *keeper) listen(s socket) ([]int, error) {
	held := k.listeners[s.Name]
	if held != nil && held.socket == s && (held.node == nil || held.inPlace()) {
		return []int{held.fd}, nil
	}
	l, err := bind(s)
	if err != nil {
		return nil, err
	}
	k.unlisten(s.Name)
	k.listeners[s.Name] = l
	return []int{l.fd}, nil
}

func (k *keeper) unlisten(name string) {
	l := k.listeners[name]
	if l == nil {
		return
	}
	if l.inPlace() {
		os.Remove(string(l.Address))
	}
	unix.Close(l.fd)
	delete(k.listeners, name)
}

// inPlace reports whether a unix socket's path still leads to it.
func (l *listener) inPlace() bool {
	node, err := os.Lstat(string(l.Address))
	return err == nil && os.SameFile(node, l.node)
}

func bind(s socket) (*listener, error) {
	address := string(s.Address)
	if s.Network == "unix" {
		if err := removeStale(address); err != nil {
			return nil, err
		}
	}
	ln, err := net.Listen(s.Network, address)
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	l := &listener{socket: s}
	if local, ok := ln.(*net.UnixListener); ok {
		if err := os.Chmod(address, 0o600); err != nil {
			return nil, err
		}
		l.node, err = os.Lstat(address)
		if err != nil {
			return nil, err
		}
		local.SetUnlinkOnClose(false)
	}
	l.fd, err = detach(ln.(closingConn)) // as every listener of package net is
	return l, err
}

// removeStale removes a socket on which nobody listens, and nothing else.
func removeStale(path string) error {
	node, err := os.Lstat(path)
	if err != nil {
		return nil // nothing is in the way, or binding will say what
	}
	if node.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; remove it or choose another path", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err != nil {
		return err
	}
	conn.Close()
	return fmt.Errorf("another process listens on %s; stop it or choose another path: %w", path, syscall.EADDRINUSE)
}
