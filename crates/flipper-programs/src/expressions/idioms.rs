//! The shapes that optimisers look for.
//!
//! In an operation's name, `#` is one width and `?` one signedness throughout, and `*` is anything.
//! Among the operands, `x`, `y` and `z` are any values and `k` and `j` constants. `top` is the number
//! of the sign bit, `rest` is the width less `k`, and `mask` has the low `k` bits set. What is written
//! twice is computed once.

use std::sync::LazyLock;

use super::ops::Op;
use crate::random::Random;

pub static INTEGER: LazyLock<Vec<Idiom>> = LazyLock::new(|| parse_all(INTEGER_TEXTS));
pub static FLOAT: LazyLock<Vec<Idiom>> = LazyLock::new(|| parse_all(FLOAT_TEXTS));

const INTEGER_TEXTS: &str = "
    selp.b#(x,y,setp.*.?#(x,y))  selp.b#(y,x,setp.*.?#(x,y))  selp.b#(x,k,setp.*.?#(x,j))
    selp.b#(x,k,setp.*.?#(x,k))  selp.b#(neg.s#(x),x,setp.*.s#(x,0))  selp.b#(x,neg.s#(x),setp.*.s#(x,k))
    selp.b#(sub.s#(x,y),sub.s#(y,x),setp.*.?#(x,y))  selp.b#(sub.s#(x,y),0,setp.*.?#(x,y))
    selp.b#(add.s#(x,k),x,setp.*.?#(y,z))  selp.b#(or.b#(x,k),x,setp.*.?#(and.b#(y,j),0))
    selp.b#(selp.b#(x,y,setp.*.?#(z,k)),y,setp.*.?#(z,j))  selp.b#(not.b#(x),x,setp.*.?#(y,k))
    selp.b#(-1,add.s#(x,y),setp.*.u#(add.s#(x,y),x))  selp.b#(0,sh*#(x,y),setp.*.u32(y,top))
    add.s#(x,selp.b#(1,0,setp.*.?#(y,z)))  sub.s#(x,selp.b#(1,0,setp.*.?#(y,z)))
    and.b#(x,selp.b#(-1,0,setp.*.?#(y,z)))  mul.lo.s#(x,selp.b#(k,j,setp.*.?#(y,z)))
    sub.s#(selp.b#(1,0,setp.gt.?#(x,y)),selp.b#(1,0,setp.lt.?#(x,y)))
    setp.*.*#(selp.b#(k,j,setp.*.?#(x,y)),k)  setp.*.*#(selp.b#(k,x,setp.*.?#(x,y)),j)

    m*.?#(m*.?#(x,y),z)  m*.?#(m*.?#(x,k),j)  m*.*#(m*.*#(x,y),x)  m*.?#(add.s#(x,y),z)
    min.?#(max.?#(x,k),j)  max.?#(min.?#(x,y),z)  m*.?#(sub.s#(x,y),k)  m*.?#(neg.s#(x),y)
    max.?#(x,neg.s#(x))  neg.s#(m*.?#(neg.s#(x),neg.s#(y)))  not.b#(m*.?#(not.b#(x),y))
    min.?#(min.?#(x,y),*#(z))  max.?#(max.?#(*#(x),y),z)  sub.s#(max.?#(x,y),min.?#(x,y))
    abs.s#(sub.s#(x,y))  add.s#(abs.s#(sub.s#(x,y)),z)  neg.s#(abs.s#(x))  abs.s#(neg.s#(x))

    add.s#(add.s#(x,k),j)  sub.s#(k,add.s#(x,j))  sub.s#(sub.s#(x,y),z)  sub.s#(add.s#(x,y),x)
    add.s#(not.b#(x),k)  sub.s#(neg.s#(x),y)  add.s#(shl.b#(x,k),y)  sub.s#(y,shl.b#(x,k))
    add.s#(shr.?#(x,k),y)  sub.s#(y,shr.?#(x,k))  add.s#(shl.b#(neg.s#(x),k),y)
    add.s#(mul.lo.s#(x,k),mul.lo.s#(x,j))  mul.lo.s#(add.s#(x,k),j)  sub.s#(z,mul.*.*#(x,y))
    mul.*.?#(neg.s#(x),y)  mul.*.?#(x,k)  mad.*.?#(x,k,j)  shl.b#(add.s#(x,j),k)  shr.?#(mul.lo.s#(x,j),k)
    div.?#(x,k)  rem.?#(x,k)  div.?#(mul.lo.s#(x,k),j)  sub.s#(x,mul.lo.s#(div.?#(x,k),k))

    shr.?#(shl.b#(x,k),k)  shr.?#(shl.b#(x,k),j)  shl.b#(shr.?#(x,k),j)  shr.*#(shr.*#(x,k),j)
    shl.b#(shl.b#(x,k),j)  or.b#(shl.b#(x,k),shr.?#(x,rest))  *.b#(shl.b#(x,k),shr.?#(y,rest))
    add.s#(shl.b#(x,k),shr.u#(y,rest))  and.b#(shr.?#(x,j),mask)  and.b#(shl.b#(x,k),j)
    shr.?#(and.b#(x,j),k)  or.b#(shl.b#(x,k),and.b#(y,mask))  or.b#(and.b#(x,k),and.b#(y,not.b#(k)))
    sh*#(x,and.b32(y,top))  sh*#(x,sub.s32(top,y))  sub.s#(shl.b#(1,y),1)  and.b#(x,not.b#(shl.b#(-1,y)))
    sub.s#(xor.b#(x,shr.s#(x,top)),shr.s#(x,top))  and.b#(shr.?#(x,top),y)  neg.s#(shr.?#(x,top))
    and.b#(x,add.s#(x,-1))  and.b#(x,neg.s#(x))  *.b#(*.b#(x,k),j)  *.b#(*.b#(x,y),*.b#(x,z))
    add.s#(and.b#(x,k),and.b#(y,j))  sub.s#(or.b#(x,k),j)  bfe.*#(bfi.b#(x,y,k,j),k,z)  bfe.?#(sh*#(x,k),j,k)

    setp.*.?#(add.s#(x,k),j)  setp.*.?#(add.s#(x,y),x)  setp.*.?#(sub.s#(x,y),0)  setp.*.?#(neg.s#(x),k)
    setp.*.?#(not.b#(x),y)  setp.*.?#(*.b#(x,k),j)  setp.*.?#(and.b#(x,k),k)  setp.*.?#(*.b#(x,y),0)
    setp.*.*#(sh*#(x,k),j)  setp.*.*#(m*.?#(x,k),j)  setp.*.*#(m*.?#(x,y),x)  setp.*.?#(abs.s#(x),k)
    setp.*.?#(mul.lo.s#(x,k),j)  *.pred(setp.*.?#(x,k),setp.*.?#(x,j))  *.pred(setp.*.*#(x,y),setp.*.*#(y,x))
    *.pred(setp.*.?#(x,0),setp.*.?#(y,0))  setp.*.*32(cvt.*32.*#(x),k)  setp.*.*64(cvt.*64.?#(x),cvt.*64.?#(y))

    cvt.*#.*64(shr.*64(mul.wide.?32(x,y),k))  add.s64(cvt.*64.?#(x),cvt.*64.?#(y))  mul.lo.s64(cvt.*64.*#(x),k)
    mul.lo.s32(cvt.*32.*16(x),cvt.*32.*16(y))  cvt.*#.*32(*32(cvt.*32.*#(x),k))  sh*64(cvt.*64.*#(x),k)
    high.b64(sh*64(pack.b64(x,y),k))  pack.b32(high.b32(x),low.b32(y))  prmt.b32(prmt.b32(x,y,k),z,j)
    *.b32(prmt.b32(x,y,k),j)  sh*32(prmt.b32(x,y,j),k)  prmt.b32(sh*32(x,k),y,j)  cvt.*.*#(m*.s#(m*.s#(x,k),j))
";

const FLOAT_TEXTS: &str = "
    selp.#(x,y,setp.*.#(x,y))  selp.#(y,x,setp.*.#(x,y))  selp.#(x,k,setp.*.#(x,k))
    selp.#(neg.#(x),x,setp.*.#(x,0))  selp.#(k,0,setp.*.#(x,y))  setp.*.#(x,x)  setp.*.#(sub.*.#(x,y),0)
    setp.*.#(abs*.#(x),k)  setp.*.#(neg*.#(x),neg*.#(y))  *.pred(setp.*.#(x,k),setp.*.#(x,j))
    add.*.#(mul.*.#(x,y),z)  sub.*.#(x,x)  sub.*.#(0,x)  add.*.#(x,0)  mul.*.#(mul.*.#(x,k),j)
    mul.*.#(mul.*.#(x,y),k)  add.*.#(add.*.#(x,k),j)  fma.*.#(x,k,j)  fma.*.#(neg*.#(x),y,neg*.#(z))
    neg*.#(add.*.#(x,y))  neg*.#(mul.*.#(x,y))  neg*.#(fma.*.#(x,y,z))  abs*.#(mul.*.#(x,x))
    min*.#(max*.#(x,0),k)  max*.#(fma.*.#(x,y,z),0)  max*.#(max*.#(x,y),z)  min*.#(min*.#(abs*.#(x),y),neg*.#(z))
    cvt.*.#(cvt.*.#.*(x))  cvt.*.#.*(cvt.*.#(x))  cvt.*.#(neg*.#(x))  cvt.*.#(add.*.#(x,y))  cvt.*.#(max*.#(x,0))
";

/// A name, with the operands if it is an operation's.
#[derive(Clone, PartialEq)]
pub struct Idiom {
    pub name: &'static str,
    pub operands: Vec<Idiom>,
}

/// An idiom whose operations have been chosen.
#[derive(Clone)]
pub struct Shape {
    pub idiom: &'static Idiom,
    /// `None` for an operand that is a name.
    pub op: Option<&'static Op>,
    pub operands: Vec<Shape>,
}

/// What stands for `#` and `?`.
pub struct Spelling {
    pub width: String,
    pub signedness: &'static str,
}

fn parse_all(texts: &'static str) -> Vec<Idiom> {
    texts
        .split_whitespace()
        .map(|mut text| parse(&mut text))
        .collect()
}

fn parse(text: &mut &'static str) -> Idiom {
    let name;
    (name, *text) = text.split_at(text.find(['(', ',', ')']).unwrap_or(text.len()));
    let mut operands = Vec::new();
    if text.starts_with('(') {
        while !text.starts_with(')') {
            *text = &text[1..];
            operands.push(parse(text));
        }
        *text = &text[1..];
    }
    Idiom { name, operands }
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match pattern.split_first() {
        None => name.is_empty(),
        Some((b'*', rest)) => (0..=name.len()).any(|skip| matches(rest, &name[skip..])),
        Some((first, rest)) => name.first() == Some(first) && matches(rest, &name[1..]),
    }
}

impl Idiom {
    /// Chooses operations that fit together, for a result of `bits` bits if that is given.
    pub fn choose(
        &'static self,
        bits: Option<u32>,
        spelling: &Spelling,
        random: &mut Random,
    ) -> Option<Shape> {
        let mut shape = Shape {
            idiom: self,
            op: None,
            operands: Vec::new(),
        };
        if self.operands.is_empty() {
            return Some(shape);
        }
        let pattern = (self.name.replace('#', &spelling.width)).replace('?', spelling.signedness);
        let fitting = Vec::from_iter(Op::all().filter(|op| {
            op.operands.len() == self.operands.len()
                && bits.is_none_or(|bits| bits == op.result.bits())
                && matches(pattern.as_bytes(), op.name.as_bytes())
        }));
        let op = (!fitting.is_empty()).then(|| random.pick(&fitting))?;
        for (operand, of) in self.operands.iter().zip(&op.operands) {
            (shape.operands).push(operand.choose(Some(of.bits()), spelling, random)?);
        }
        shape.op = Some(op);
        Some(shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_idiom_can_be_spelt() {
        let mut random = Random::new([0, 0]);
        for (idioms, widths) in [(&*INTEGER, ["32", "16"]), (&*FLOAT, ["f32", "f16"])] {
            for (place, idiom) in idioms.iter().enumerate() {
                let is_spelt = widths.iter().cycle().take(40).any(|&width| {
                    let spelling = Spelling {
                        width: width.into(),
                        signedness: "s",
                    };
                    idiom.choose(None, &spelling, &mut random).is_some()
                });
                assert!(is_spelt, "{place}: {}", idiom.name);
            }
        }
    }
}
