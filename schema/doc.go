// Package schema says what a user may declare, as types and pure rules.
package schema
