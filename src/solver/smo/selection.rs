//! Finding the worst violators in one pass.

use serde::{Deserialize, Serialize};

use super::{KktBounds, Variable};

/// A variable of the working set.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    /// Its number among the variables.
    pub(crate) id: u32,
    /// Its sample in the kernel matrix.
    pub(crate) sample: u32,
    pub(crate) neg_gradient: f64,
    pub(crate) variable: Variable,
    /// The value of that sample's other variable, or zero.
    pub(crate) twin: f64,
}

/// A working set, and the KKT bounds of the variables that it was selected from.
pub(crate) struct Selection {
    pub(crate) kkt: KktBounds,
    pub(crate) members: Vec<Member>,
}

/// The make-up of a working set.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    /// Variables that are in it in any case.
    pub(crate) kept: Vec<u32>,
    /// How many of each group's worst violators join them.
    pub(crate) violators: usize,
    /// How many of the variables nearest to these multipliers of the groups join them.
    pub(crate) near: Option<(usize, [f64; 2])>,
    /// Whether the candidates are all that there are. If not, one that violates nothing among them
    /// may still violate with a variable elsewhere, and so is picked too.
    pub(crate) sees_every_candidate: bool,
}

/// Goes once over `count` candidates, each an id below `ids` with its variable and its negative
/// gradient. Returns their KKT bounds, and the ids that the request picks, some of them twice. If
/// there are no more candidates than it asks for, it picks them all.
#[inline(always)]
pub(crate) fn choose<'a>(
    Request { kept, violators, near, sees_every_candidate }: &Request,
    candidates: impl Iterator<Item = (u32, &'a Variable, f64)>,
    count: usize,
    ids: usize,
) -> (KktBounds, Vec<u32>) {
    let (near, multipliers) = near.unwrap_or((0, [f64::NAN; 2]));
    let mut kkt = KktBounds::EMPTY;
    if count <= kept.len() + violators + near {
        let all =
            candidates.inspect(|&(_, variable, neg_gradient)| kkt.include(variable, neg_gradient));
        let chosen = all.map(|candidate| candidate.0).collect();
        return (kkt, chosen);
    }
    let mut is_kept = vec![false; ids];
    kept.iter().for_each(|&id| is_kept[id as usize] = true);
    let mut nearest = Highest::new(near);
    let mut lists = [(); 2].map(|_| (Highest::new(violators / 2), Highest::new(violators / 2)));
    candidates.for_each(|(id, variable, neg_gradient)| {
        kkt.include(variable, neg_gradient);
        let (rising, falling) = &mut lists[variable.group];
        let offer = |list: &mut Highest, eligible: bool, key: f64| {
            if eligible & list.wants(key) && !is_kept[id as usize] {
                list.push(key, id);
            }
        };
        offer(rising, variable.can_rise(), neg_gradient);
        offer(falling, variable.can_fall(), -neg_gradient);
        offer(&mut nearest, true, -(neg_gradient - multipliers[variable.group]).abs());
    });
    let mut chosen = kept.clone();
    chosen.extend(nearest.above(f64::NEG_INFINITY));
    for (group, (rising, falling)) in lists.into_iter().enumerate() {
        let floors = if *sees_every_candidate {
            [kkt.low[group], -kkt.up[group]]
        } else {
            [f64::NEG_INFINITY; 2]
        };
        chosen.extend(rising.above(floors[0]).chain(falling.above(floors[1])));
    }
    (kkt, chosen)
}

/// The `count` highest keys of a stream; of equal keys, the lowest ids.
struct Highest {
    count: usize,
    /// Keys up to here cannot be among them any more.
    bar: f64,
    entries: Vec<(f64, u32)>,
}

impl Highest {
    fn new(count: usize) -> Self {
        Self { count, bar: f64::NEG_INFINITY, entries: Vec::new() }
    }

    #[inline(always)]
    fn wants(&self, key: f64) -> bool {
        key > self.bar
    }

    fn push(&mut self, key: f64, id: u32) {
        self.entries.push((key, id));
        if self.entries.len() == 2 * self.count + 16 {
            self.trim();
        }
    }

    /// The ids that were kept and have a key above `floor`.
    fn above(mut self, floor: f64) -> impl Iterator<Item = u32> {
        self.trim();
        self.entries.into_iter().filter(move |entry| entry.0 > floor).map(|entry| entry.1)
    }

    fn trim(&mut self) {
        if self.entries.len() > self.count {
            let by_rank = |a: &(f64, u32), b: &(f64, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
            self.bar = self.entries.select_nth_unstable_by(self.count, by_rank).1.0;
            self.entries.truncate(self.count);
        }
    }
}
