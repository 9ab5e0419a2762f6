;; A component of version 0.2.0 that stores what it is told about each applied block:
;; g the genesis time, j the justified slot, s the state, v the number of validators, and
;; p the first key after "g". Memory: the keys at 0, a number at 8, a result at 16.
(module
  (import "verity:host/local-store@0.2.0" "set" (func $set (param i32 i32 i32 i32 i32)))
  (import "verity:host/local-store@0.2.0" "list-keys-page"
    (func $page (param i32 i32 i32 i32 i32 i32 i32)))
  (import "verity:host/chain@0.2.0" "genesis-time" (func $genesisTime (result i64)))
  (import "verity:host/chain@0.2.0" "state" (func $state (param i32)))
  (import "verity:host/chain@0.2.0" "validators" (func $validators (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "gjsvp")
  (global $free (mut i32) (i32.const 64))

  (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (local $at i32)
    (local.set $at (i32.and (i32.add (global.get $free) (i32.const 7)) (i32.const -8)))
    (global.set $free (i32.add (local.get $at) (local.get $size)))
    (local.get $at))

  (func $put (param $key i32) (param $at i32) (param $length i32)
    (call $set (local.get $key) (i32.const 1) (local.get $at) (local.get $length) (i32.const 16)))

  (func (export "init") (param i32 i32) (result i32) (i32.const 16))

  ;; An event is too wide for parameters: its block starts at 8, and the justified slot is at 64.
  (func (export "on-event") (param $event i32) (result i32)
    (i64.store (i32.const 8) (call $genesisTime))
    (call $put (i32.const 0) (i32.const 8) (i32.const 8))
    (call $put (i32.const 1) (i32.add (local.get $event) (i32.const 64)) (i32.const 8))
    (call $state (i32.const 16))
    (call $put (i32.const 2) (i32.load (i32.const 24)) (i32.load (i32.const 28)))
    (call $validators (i32.const 16))
    (call $put (i32.const 3) (i32.const 24) (i32.const 4))
    (call $page (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 1)
      (i32.const 16))
    (call $put (i32.const 4) (i32.load (i32.load (i32.const 20))) (i32.const 1))
    (i32.const 16)))
