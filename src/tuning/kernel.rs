thresholds! {
    /// The thresholds of kernel machines.
    KernelTuning {
        /// In arithmetic operations. Below it, waking a thread costs more than it saves.
        smallest_threaded_job: f64 = 4e6,
    }
}
