;; Keeps the number of canonical blocks under the key "blocks", as a little-endian uint64.
;; Memory: the key at 0, the count at 8, a result at 16, and each call's allocations from 64.
(module
  (import "verity:host/local-store@0.1.0" "get" (func $get (param i32 i32 i32)))
  (import "verity:host/local-store@0.1.0" "set" (func $set (param i32 i32 i32 i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "blocks")
  (global $free (mut i32) (i32.const 64))

  (func (export "cabi_realloc")
    (param $old i32) (param $oldSize i32) (param $align i32) (param $size i32) (result i32)
    (local $at i32)
    (local.set $at (i32.and (i32.add (global.get $free) (i32.const 7)) (i32.const -8)))
    (global.set $free (i32.add (local.get $at) (local.get $size)))
    (block $fits
      (loop $grow
        (br_if $fits (i32.le_u (global.get $free) (i32.shl (memory.size) (i32.const 16))))
        (br_if $grow (i32.ne (memory.grow (i32.const 1)) (i32.const -1)))
        (unreachable)))
    (local.get $at))

  (func $ok (result i32)
    (i32.store8 (i32.const 16) (i32.const 0))
    (i32.const 16))

  (func (export "init") (param $config i32) (param $entries i32) (result i32)
    (call $ok))

  ;; The cases of an event are 0 for applied, 1 for reverted and 2 for finalized.
  (func (export "on-event")
    (param $case i32) (param $slot i64) (param i32 i32 i32 i32 i32 i32 i64 i32 i32) (result i32)
    (local $count i64)
    (if (i32.eq (local.get $case) (i32.const 2)) (then (return (call $ok))))
    (call $get (i32.const 0) (i32.const 6) (i32.const 16))
    ;; Every result holds its error at the same offset, so the store's can be returned as it is.
    (if (i32.load8_u (i32.const 16)) (then (return (i32.const 16))))
    (if (i32.load8_u (i32.const 20)) (then (local.set $count (i64.load (i32.load (i32.const 24))))))
    (i64.store (i32.const 8)
      (i64.add (local.get $count) (select (i64.const -1) (i64.const 1) (local.get $case))))
    (call $set (i32.const 0) (i32.const 6) (i32.const 8) (i32.const 8) (i32.const 16))
    (i32.const 16))

  (func (export "cabi_post_on-event") (param i32)
    (global.set $free (i32.const 64))))
