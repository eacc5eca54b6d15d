//! The kernel module's error numbers, after NVIDIA's Xid catalogue.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Application,
    Hardware,
    /// The application, the driver or the hardware.
    Any,
    /// It follows another event, or records one that was handled.
    Consequence,
}

pub struct Xid {
    pub meaning: &'static str,
    pub fault: Fault,
    pub action: &'static str,
}

const RESET: &str = "Stop the work on the GPU and reset it. If it comes back, send the vendor a bug report.";
const DEBUG: &str = "Debug the program. Suspect the GPU only if unrelated programs cause it too.";
const WATCH: &str = "Nothing at once. If it keeps coming, tell the vendor.";

#[rustfmt::skip]
const XIDS: &[(&[u32], &str, Fault, &str)] = {
    use Fault::*;
    &[
        (&[8], "the GPU stopped processing", Any, "Start the program again."),
        (&[11, 25, 32, 69, 80], "a bad command stream", Any, DEBUG),
        (&[13], "an exception in a kernel", Application, DEBUG),
        (&[31], "a page fault on the GPU", Application, DEBUG),
        (&[43], "a channel was stopped after a fault", Application, DEBUG),
        (&[45], "clean-up after another error, or after a kill", Consequence, "Look for another Xid before it."),
        (&[46, 109], "the GPU timed out", Any, RESET),
        (&[48, 140, 171, 172], "an uncorrectable memory error", Hardware, RESET),
        (&[54], "the auxiliary power is not connected", Hardware, "Check the power cables."),
        (&[62], "a micro-controller halted", Hardware, RESET),
        (&[63], "a bad memory row or page was marked for retirement", Consequence, "It takes effect at the next reset."),
        (&[64], "a bad memory row could not be retired", Hardware, RESET),
        (&[68], "an exception in the video decoder", Application, DEBUG),
        (&[74, 136], "an NVLink error", Hardware, RESET),
        (&[79], "the GPU has fallen off the bus", Hardware, "Power the machine off and on. Check its power, cooling and seating."),
        (&[92], "a high rate of corrected memory errors", Any, WATCH),
        (&[94], "a memory error, contained to one program", Any, "Start that program again, and reset the GPU when convenient."),
        (&[95], "a memory error that was not contained", Hardware, RESET),
        (&[110], "a security fault", Hardware, RESET),
        (&[119, 120], "the GPU's firmware timed out or failed", Hardware, RESET),
        (&[121], "an error on the link to the CPU", Any, WATCH),
        (&[137], "an NVLink privilege error", Application, DEBUG),
        (&[143], "the GPU failed to initialise", Hardware, RESET),
        (&[144, 145, 146, 147, 148, 149, 150], "an NVLink 5 error", Any, "If the line says Fatal, reset the GPU."),
        (&[154], "the GPU's recovery action changed", Consequence, "Do what the line names."),
        (&[155, 156, 158], "an NVLink software error, a retired resource or a fatal timeout", Any, RESET),
        (&[157, 160, 161], "a resource or channel was retired", Any, WATCH),
        (&[167, 169, 173, 175], "a fatal error in PCIe, a security processor, the link to the CPU or memory", Hardware, RESET),
    ]
};

pub fn find(number: u32) -> Option<Xid> {
    let (_, meaning, fault, action) = *XIDS.iter().find(|(numbers, ..)| numbers.contains(&number))?;
    Some(Xid { meaning, fault, action })
}
