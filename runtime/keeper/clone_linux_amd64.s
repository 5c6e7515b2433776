//go:build !race

#include "textflag.h"

#define SYS_clone 56

// func cloneAndRunChild(flags uintptr, stack unsafe.Pointer, a *childArgs) int
TEXT ·cloneAndRunChild(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ flags+0(FP), DI
	MOVQ stack+8(FP), SI
	MOVQ a+16(FP), R12 // the child cannot read it from the parent's stack
	MOVQ $SYS_clone, AX
	SYSCALL
	CMPQ AX, $0
	JEQ  child
	MOVQ AX, ret+24(FP)
	RET

child:
	MOVQ R12, 0(SP)
	CALL ·runChild(SB)
	INT  $3 // runChild never returns
