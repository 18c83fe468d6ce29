use crate::{ffi, text, Meter, Time};

/// # Groups
///
/// Processes that step together are one engine. Its members have the same model name and labels. Joining is as
/// slow as registering, and a later join replaces an earlier one.
///
/// ```
/// # let (meter, rank, ranks) = (infermeter::Meter::open("m"), 0, 2);
/// meter.join("server-8000", rank, ranks);
/// for round in 0..100 {
///     // ... this rank's part ...
///     meter.arrive(round);
///     // ... all-reduce ...
/// }
/// ```
impl Meter {
    /// Joins as one of `ranks`, which count from 0 through every stage of a pipeline and every host.
    pub fn join(self, group: &str, rank: u32, ranks: u32) {
        self.join_stage(group, rank, ranks, 0);
    }

    /// The same, in a stage of a pipeline. Only ranks of one stage are compared.
    pub fn join_stage(self, group: &str, rank: u32, ranks: u32, stage: u32) {
        unsafe { ffi::infermeter_join_stage(self, text::owned(group).as_ptr(), rank, ranks, stage) }
    }

    /// Joins as a process that is no rank, such as an API server.
    pub fn join_front_end(self, group: &str) {
        unsafe { ffi::infermeter_join_front_end(self, text::owned(group).as_ptr()) }
    }

    /// Joins as a scheduler apart from its workers: a front end whose steps are the engine's.
    pub fn join_scheduler(self, group: &str) {
        unsafe { ffi::infermeter_join_scheduler(self, text::owned(group).as_ptr()) }
    }

    /// This rank has done its part of the round, and now waits for the rest. Rounds rise, and the ranks of a
    /// stage number them alike.
    #[inline]
    pub fn arrive(self, round: u64) {
        self.arrive_at(round, self.now());
    }

    /// [`arrive`](Meter::arrive), at a given time.
    #[inline]
    pub fn arrive_at(self, round: u64, time: Time) {
        unsafe { ffi::infermeter_arrive(self, round, time) }
    }
}
