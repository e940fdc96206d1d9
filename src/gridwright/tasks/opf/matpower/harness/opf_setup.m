function om = opf_setup(mpc, mpopt)
% MATPOWER's opf_setup, which every OPF passes through, with a note of the case and the options that it was given.
om = matpower_opf_setup(mpc, mpopt);

given = rmfield(mpc, intersect(fieldnames(mpc), {'A', 'N', 'userfcn'}));
if isfield(given, 'order') && given.order.state == 'i'
    given = int2ext(given);
end
note = tables_of(given);
note.model = upper(mpopt.model);
note.violation = mpopt.opf.violation;
note.solver = upper(mpopt.opf.(lower(mpopt.model)).solver);
om.userdata.setup_note = note;
last_setup(note);
end
