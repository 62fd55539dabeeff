//! The page of an allocation.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus};
use plimsoll_cluster::usage::readings::{Probe, Sample};
use plimsoll_shared::api::{AllocPage, Headline, TextSpan};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text::{self, url_encode};

use super::cells::block_with_move;
use crate::Presenter;

impl<'a> Presenter<'a> {
    pub fn alloc_page(&self, input: &AllocId) -> Result<AllocPage, Headline> {
        let alloc = self.find_alloc(input)?;
        let node = self.cluster().node_name(&alloc.node);
        let block = block_with_move(alloc, self.cluster());
        let (detail, decision) = match self.sample(Probe::Scores(alloc.id.clone())) {
            Some(Sample::Scores(metrics)) => self.explain_scores(alloc, &metrics),
            Some(Sample::Failed(why)) => (text::sentence(&format!("Nomad's scores cannot be shown: {why}")), None),
            _ => ("Reading Nomad's scores…".to_owned(), None),
        };
        let state = match alloc.status {
            AllocStatus::Running if block.status == "running" => "is running".to_owned(),
            AllocStatus::Failed => "failed".to_owned(),
            AllocStatus::Unknown => "was last seen".to_owned(),
            _ if alloc.holds_resources() || alloc.desired_run => format!("is {}", block.status),
            _ => format!("was {}", block.status),
        };
        let link_to = |other: Option<&Alloc>| {
            let spans = |related: &Alloc| {
                [self.alloc_span(related), " on ".into(), TextSpan::node(self.cluster().node_name(&related.node))]
            };
            other.into_iter().flat_map(spans).collect()
        };
        Ok(AllocPage {
            answer: Headline::new(self.alloc_status(alloc), format!("{} {state} on {node}", alloc.label()), detail),
            block,
            group: alloc.group.clone(),
            node: node.to_owned(),
            created_at: alloc.created_at,
            previous: link_to(self.predecessor(alloc)),
            next: link_to(self.cluster().successor(alloc)),
            used: self.alloc_usage(alloc),
            decision,
            ui: self.ui_path(&format!("allocations/{}", url_encode(alloc.id.as_str()))),
        })
    }

    pub(crate) fn find_alloc(&self, input: &AllocId) -> Result<&'a Alloc, Headline> {
        let found = self.cluster().allocs_with_id_prefix(input).filter(|alloc| self.audience.sees(&alloc.key));
        match found.take(4).collect_vec()[..] {
            [] => {
                let detail = "Nomad garbage-collects an allocation about an hour after it ends. It may also be in \
                              another region.";
                Err(Headline::new(Status::Unknown, format!("There is no allocation {input}"), detail))
            }
            [first, ..] if first.id == *input => Ok(first),
            [only] => Ok(only),
            ref several => {
                let ids = text::list(several.iter().take(3).map(|alloc| &alloc.id), 3);
                let headline = format!("Several allocations start with {input}");
                Err(Headline::new(
                    Status::Unknown,
                    headline,
                    format!("Give more of the ID. The matches include {ids}."),
                ))
            }
        }
    }
}
