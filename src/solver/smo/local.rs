//! A shard in this process.

use super::{
    Certified, Counts, Gradient, KktBounds, Request, Round, Selection, Shard, ShardStart, State,
    Totals, Workspace,
};
use crate::control::Control;
use crate::error::Result;
use crate::matrix::{Costs, KernelMatrix, Precision, Sums, Terms};

pub(crate) struct LocalWorkspace<'a> {
    pub(crate) matrix: Box<dyn KernelMatrix + 'a>,
    pub(crate) control: &'a Control<'a>,
}

impl Workspace for LocalWorkspace<'_> {
    fn matrix(&self) -> &dyn KernelMatrix {
        &*self.matrix
    }

    fn open_shard(&self, start: ShardStart, _: &State) -> Result<Box<dyn Shard + '_>> {
        Ok(Box::new(LocalShard { gradient: Gradient::new(start)?, workspace: self }))
    }
}

struct LocalShard<'a> {
    gradient: Gradient,
    workspace: &'a LocalWorkspace<'a>,
}

impl LocalWorkspace<'_> {
    fn sums(&self) -> impl Fn(Precision, &Terms, &[u32]) -> Result<Sums> {
        |precision, terms, columns| self.matrix.sums(precision, terms, columns)
    }
}

impl Shard for LocalShard<'_> {
    fn counts(&self) -> Counts {
        self.gradient.counts()
    }

    fn select(&mut self, request: &Request) -> Result<Selection> {
        Ok(self.gradient.select(request))
    }

    fn update(
        &mut self,
        Round { members, changes, block_sums }: Round,
        state: &State,
    ) -> Result<()> {
        let LocalWorkspace { matrix, control } = self.workspace;
        self.gradient.set_values(members.iter().map(|member| (member.id, member.variable.value)));
        let share = members.len() as f64 / self.counts().active as f64;
        let mut updated = Vec::new();
        if matrix.costs().reuse > Costs::READ
            && share > control.tuning.kernel.share_updated_from_block
            && !changes.is_empty()
        {
            control.recorder.path("update from block");
            updated = self.gradient.add_at_members(members, &block_sums()?);
        }
        self.gradient.update_active(&self.workspace.sums(), state.precision, changes, &updated)
    }

    fn shrink(&mut self, multipliers: [f64; 2], distance: f64, state: &State) {
        self.gradient.shrink(multipliers, distance, state);
    }

    fn queue_inactive(&mut self) {
        self.gradient.queue_inactive();
    }

    fn reconstruct(&mut self, most_values: f64, state: &State) -> Result<KktBounds> {
        self.gradient.reconstruct(&self.workspace.sums(), most_values, state)
    }

    fn certify(&mut self, tolerance: f64, state: &State) -> Result<Certified> {
        self.gradient.certify(&self.workspace.sums(), tolerance, state)
    }

    fn totals(&mut self, multipliers: [f64; 2]) -> Result<Totals> {
        Ok(self.gradient.totals(multipliers))
    }
}
